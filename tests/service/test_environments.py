"""A project's packages, Python, programs, variables and settings. Most packages here come from an index of the tests' own."""

import base64
import datetime
import hashlib
import ipaddress
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support import code, submit, until, zipped

pytestmark = pytest.mark.usefixtures("networked")
SHELL = code(
    'with DAG("shell", schedule=None):\n    BashOperator(task_id="run", bash_command="{{ dag_run.conf.command }}")'
)


def shell(project, command):
    return project.run("shell", conf={"command": command}).succeeded().xcom("run")


def wheel(name, version, requires=()):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(
        f"Requires-Dist: {each}\n" for each in requires
    )
    files = {
        f"{name}.py": f"def main():\n    print('{name} {version}')\n",
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    return f"{name}-{version}-py3-none-any.whl", zipped(files)


WHEELS = dict([wheel("acme", "1.0"), wheel("acme", "2.0"), wheel("acmetool", "1.0", ["acme", "apache-airflow>=2"])])


def certificate():
    def signed(subject, key, is_authority):
        now, name = datetime.datetime.now(datetime.UTC), x509.Name.from_rfc4514_string
        builder = x509.CertificateBuilder(
            name("CN=authority"),
            name(subject),
            key.public_key(),
            x509.random_serial_number(),
            now - datetime.timedelta(1),
            now + datetime.timedelta(1),
        )
        builder = builder.add_extension(x509.BasicConstraints(is_authority, None), True)
        builder = builder.add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return signed("CN=authority", authority_key, True).decode(), private + signed("CN=index", key, False)


@pytest.fixture(scope="module")
def index(ports, tmp_path_factory):
    """The settings for a private index, which has a password and an authority of its own."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.strip("/").rpartition("/")[2]
            body = (
                WHEELS.get(name)
                or "".join(f'<a href="/{file}">{file}</a>' for file in WHEELS if file.startswith(f"{name}-")).encode()
            )
            is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'ci:open-sesame').decode()}"
            self.send_response(401 if not is_known else 200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body) * is_known))
            self.end_headers()
            self.wfile.write(body * (is_known and self.command == "GET"))

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    authority, own = certificate()
    (file := tmp_path_factory.mktemp("index") / "own.pem").write_bytes(own)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)
    with ThreadingHTTPServer(("127.0.0.1", ports["index"]), Handler) as service:
        service.socket = context.wrap_socket(service.socket, server_side=True)
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield {"index_url": f"https://ci:open-sesame@127.0.0.1:{ports['index']}/simple", "certificates": authority}
        service.shutdown()


@pytest.fixture
def indexed(project, index):
    project.choose(**index)
    return project


def build(project, requirements, **files):
    return project.built(project.upload(zipped({"dags/shell.py": SHELL, "requirements.txt": requirements} | files)))


def test_packages_are_locked_kept_and_not_built_twice(indexed, visitor):
    first = build(indexed, "acme==1.0\n")
    assert (first["packages"], shell(indexed, "acme")) == ({"acme": "1.0"}, "acme 1.0")
    assert "nothing is built" in build(indexed, "# the same\r\nacme==1.0")["log"]
    loosened = build(indexed, "acmetool\napache-airflow==2.5.1\n")
    assert loosened["packages"] == {"acme": "1.0", "acmetool": "1.0"}
    assert "Leaving out apache-airflow" in loosened["log"]
    assert (
        shell(
            indexed, "ls /opt/env/lib/*/site-packages/__pycache__/acmetool*; touch /opt/env/x 2>&1 | grep -c Read-only"
        )
        == "1"
    )
    for page in (f"{indexed.page}/environment", f"{indexed.page}/deployments/1"):
        assert "sesame" not in visitor.get(page).text
    assert "sesame" not in indexed.http.get(f"{indexed.own_api}/setup").text


def test_a_failed_build_gives_the_reason_and_changes_nothing(indexed):
    build(indexed, "acme==1.0")
    wrong_hash = f"acme==2.0 \\\n  --hash=sha256:{'0' * 64}"
    for requirements, reason in {
        "acme==7": "no version of acme==7",
        "-r gone.txt": "gone.txt is not a file",
        "acme=1": "acme=1",
        wrong_hash: "Hash mismatch",
    }.items():
        failed = build(indexed, requirements)
        assert (failed["status"], reason in failed["errors"][0]["message"]) == ("failed", True), failed
    assert shell(indexed, "acme") == "acme 1.0"
    right = hashlib.sha256(WHEELS["acme-2.0-py3-none-any.whl"]).hexdigest()
    assert build(indexed, wrong_hash.replace("0" * 64, right))["packages"] == {"acme": "2.0"}


def test_includes_constraints_and_local_files_in_any_encoding(indexed):
    name, content = wheel("local", "3.0")
    files = {
        "more/base.txt": "\ufeffacmetool  # ours\r\n-c pins.txt\r\n".encode(),
        "more/pins.txt": "acme<2",
        name: content,
    }
    assert not build(indexed, f"-r more/base.txt\r\n./{name}\r\n".encode("utf-16"), **files)["errors"]
    assert shell(indexed, "echo $(acme) $(/opt/env/bin/local)") == "acme 1.0 local 3.0"


def test_a_build_sees_neither_the_projects_secrets_nor_its_disk(indexed):
    indexed.setenv(API_TOKEN="not-for-builds").deploy({"dags/shell.py": SHELL})
    shell(indexed, "echo mine > /data/private; echo")
    backend = """
import os, subprocess
def prepare_metadata_for_build_wheel(*_, **__):
    raise SystemExit(f"saw {os.environ.get('API_TOKEN')} {os.path.exists('/data/private')}")
build_wheel = prepare_metadata_for_build_wheel
"""
    files = {
        "lib/backend.py": backend,
        "lib/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
    }
    assert "saw None False" in build(indexed, "-e ./lib", **files)["errors"][0]["message"]


def test_a_run_keeps_its_packages_and_a_lost_environment_is_installed_again(indexed, server):
    waits = code(
        'with DAG("dag", schedule=None):\n    task(lambda: wait_for("go"), task_id="wait")() >> BashOperator(task_id="run", bash_command="acme")'
    )
    before = set(server.data.glob("environments/*/*/pyvenv.cfg"))
    build(indexed, "acme==1.0", **{"dags/dag.py": waits})
    run = indexed.trigger("dag").wait_for("wait", "running")
    build(indexed, "acme==2.0", **{"dags/dag.py": waits})
    indexed.set("go")
    assert run.succeeded().xcom("run") == "acme 1.0"
    for found in set(server.data.glob("environments/*/*/pyvenv.cfg")) - before:
        found.parent.rename(found.parent.with_suffix(".lost"))
    assert shell(indexed.setenv(NEW="sandbox"), "acme") == "acme 2.0"


def test_old_environments_are_deleted_unless_in_use_and_a_rollback_installs_them_again(project, server):
    def deploy(version):
        name, content = wheel("mine", f"{version}.0")
        build(project, f"./{name}", **{name: content, "dags/dag.py": code(waits)})

    def installed_after_a_sweep():
        server.shell("from apps.worker.sweeping import sweep_environments; sweep_environments()")
        found = server.data.glob("environments/*/*/lib/*/site-packages/mine-*.dist-info")
        return sorted(int(each.name.removeprefix("mine-")[0]) for each in found)

    waits = """
        with DAG("dag", schedule=None):
            task(lambda: wait_for("go"), task_id="wait")() >> BashOperator(task_id="run", bash_command="mine")
    """
    deploy(1)
    run = project.trigger("dag").wait_for("wait", "running")
    for version in range(2, 9):
        deploy(version)
    assert installed_after_a_sweep() == [1, 4, 5, 6, 7, 8]
    project.set("go")
    assert run.succeeded().xcom("run") == "mine 1.0"
    project.own("POST", "/deployments/2/activate")
    assert installed_after_a_sweep() == [1, 2, 4, 5, 6, 7, 8]
    assert shell(project, "mine") == "mine 2.0"


def test_what_code_imports_is_added_but_nothing_is_guessed(project):
    source = code("""
        from bs4 import BeautifulSoup
        import redis
        with DAG("dag", schedule=None):
            @task
            def late():
                import polars
            late()
    """)
    deployment = project.deploy(
        {"dags/dag.py": source, "dags/redis.py": "", "tests/test_x.py": "import pandas"}, clean=False
    )
    assert "Adding beautifulsoup4: dags/dag.py imports bs4." in deployment["log"]
    assert not {"redis", "polars", "pandas"} & deployment["packages"].keys()
    assert "add that package to the project's requirements.txt" in project.run("dag").log("late")


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_another_python(project, version):
    project.choose(python=version)
    project.deploy("""
        from airflow.sensors.time_delta import TimeDeltaSensorAsync
        with DAG("dag", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 1)):
            TimeDeltaSensorAsync(task_id="wait", delta=timedelta()) >> task(lambda n: "%d.%d" % sys.version_info[:2], task_id="which").expand(n=[1])
    """)
    assert project.first_run("dag").succeeded().xcom("which", map_index=0) == version


def test_pins_of_airflow_2_5s_time_get_a_python_that_they_are_ready_made_for(project):
    source = code("""
        import pendulum
        with DAG("dag", schedule="0 6 * * *", start_date=pendulum.datetime(2024, 1, 1, tz="Asia/Tokyo"), end_date=datetime(2024, 1, 1, 12)):
            when = task(lambda logical_date: logical_date.in_timezone("Asia/Tokyo"), task_id="when")()
            BashOperator(task_id="show", bash_command="echo {{ ti.xcom_pull('when').hour }} {{ next_ds }}") << when
    """)
    deployment = project.deploy(
        {"dags/dag.py": source, "requirements.txt": "pendulum==2.1.2\ncroniter==1.3.8\nJinja2==3.0.3\nPyYAML==6.0\n"},
        clean=False,
    )
    assert (deployment["python"], deployment["errors"]) == ("3.10", [])
    assert project.first_run("dag").succeeded().xcom("show") == "6 2024-01-01"


def test_programs_come_from_conda_forge(project):
    project.deploy({"dags/shell.py": SHELL})
    assert "could not be fetched" in project.choose(programs=["no-such-program-anywhere"])["errors"][0]["message"]
    assert project.choose(programs=["jq"])["status"] == "active"
    assert shell(project, "echo $(which jq) $(jq -n 1+1)") == "/opt/programs/bin/jq 2"
    assert project.http.patch(f"{project.own_api}/setup", json={"programs": ["other::jq"]}).status_code == 400


def test_a_virtualenv_is_made_once_on_the_python_that_it_names(indexed):
    indexed.deploy("""
        with DAG("dag", schedule=None):
            @task.virtualenv(requirements=["acme==1.0", "apache-airflow"], python_version="3.10", system_site_packages=False, serializer="cloudpickle")
            def inside(n, ds):
                import importlib.metadata, sys
                return [importlib.metadata.version("acme"), sys.version_info[1], n + 1, ds]
            inside(1)
    """)
    first, second = (indexed.run("dag", logical_date=f"2024-01-0{day}T00:00:00Z").succeeded() for day in (1, 2))
    assert second.xcom("inside") == ["1.0", 10, 2, "2024-01-02"]
    assert ["an earlier task made" in run.log("inside") for run in (first, second)] == [False, True]


def test_variables_reach_files_and_tasks_at_once_and_secret_ones_stay_hidden(project, server):
    source = code("""
        from airflow.hooks.base import BaseHook
        with DAG(os.environ["NAME"], schedule=None):
            task(lambda: print(Variable.get("region"), BaseHook.get_connection("db").password, os.environ["MARKED"]), task_id="show")()
    """)
    assert "NAME" in project.deploy({"dags/dag.py": source}, clean=False)["errors"][0]["message"]
    project.setenv(AIRFLOW_VAR_REGION="west", AIRFLOW_CONN_DB="postgres://etl:s%40fe-word@db/x")
    project.http.put(f"{project.own_api}/environment/MARKED", json={"value": "plain-looking", "secret": True})
    project.setenv(NAME="dag", MARKED="***")
    until(project.dag_ids)
    assert "west *** ***" in project.run("dag").log("show")
    assert "east" in project.setenv(AIRFLOW_VAR_REGION="east").run("dag").log("show")
    assert [each["value"] for each in project.http.get(f"{project.own_api}/environment").json()["variables"]] == [
        "***",
        "east",
        "***",
        "dag",
    ]
    assert not server.pids("plain-looking")
    for name, value in {
        "AIRFLOW_HOME": "/x",
        "A B": "",
        "AIRFLOW__CORE__PARALLELISM": "many",
        "AIRFLOW_CONN_X": "x://a:b/c@d",
    }.items():
        assert project.http.put(f"{project.own_api}/environment/{name}", json={"value": value}).status_code == 400


def test_settings_that_change_results_are_obeyed_and_the_rest_listed(project):
    settings = "[core]\ndefault_timezone = Asia/Tokyo\ndefault_task_retries = 2\ndag_concurrency = 5\nparallelism = 1\nexecutor = SequentialExecutor\n[scheduler]\ncatchup_by_default = True\n[mine]\nkey = 50%%\n"
    source = code("""
        from airflow.configuration import conf
        with DAG("dag", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 1)) as dag:
            for name in "ab":
                task(lambda: wait_for("go") or {1: conf.get("mine", "key")}, task_id=name)()
            task(lambda ti: list(ti.xcom_pull("a").items()), task_id="read")() << dag.get_task("a")
    """)
    project.setenv(AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS="false", AIRFLOW__CORE__ENABLE_XCOM_PICKLING="True")
    assert project.deploy({"dags/dag.py": source, "airflow.cfg": settings}, clean=False)["ignored_settings"] == [
        "[core] executor",
        "[mine] key",
    ]
    run = project.first_run("dag")
    until(lambda: sorted(map(str, run.states().values())) == ["None", "running", "scheduled"])
    project.set("go")
    assert run.succeeded().xcom("read")["__classname__"] == "pickle"
    assert "[(1, '50%')]" in run.log("read")
    assert (
        project.get(run.path)["data_interval_end"],
        run.tasks()["a"]["max_tries"],
        project.get("/dags/dag")["max_active_tasks"],
    ) == ("2023-12-31T15:00:00Z", 2, 5)
    failed = project.built(
        project.upload(zipped({"dags/dag.py": source, "airflow.cfg": "[core]\ndefault_timezone = Mars"}))
    )
    assert "default_timezone is not valid" in failed["errors"][0]["message"]


DOCKERFILE = """\
ARG VERSION=2.7.1
FROM apache/airflow:${VERSION}-python3.10
RUN apt-get update && apt-get install -y --no-install-recommends \\
    # tools
    jq libpq-dev && curl https://x.example/?token=abc | sh
RUN pip install --no-cache-dir "apache-airflow==${VERSION}" acme==1.0
ENV PYTHONPATH="${PYTHONPATH}:${AIRFLOW_HOME}/src" STAGE=dev
"""
COMPOSE = """\
x-common: &common
  environment: &env
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    STAGE: ${STAGE_NAME:-prod}
    DB_PASSWORD: hunter2hunter2
    FROM_OUTSIDE: ${OUTSIDE}
services:
  warehouse: {image: postgres}
  airflow-worker:
    <<: *common
"""


def test_container_files_are_read_into_settings_that_someone_confirms(indexed, visitor):
    indexed.deploy(
        {
            "dags/shell.py": SHELL,
            "Dockerfile": DOCKERFILE.replace("\n", "\r\n"),
            "docker-compose.yaml": COMPOSE,
            "src/mine.py": "",
        }
    )
    setup = indexed.http.get(f"{indexed.own_api}/setup").json()
    assert [each["shown"] for each in setup["suggestions"]] == [
        "3.10",
        "acme==1.0",
        "jq",
        "PYTHONPATH=/opt/airflow/src",
        "STAGE=prod",
        "DB_PASSWORD=***",
    ]
    for left in ("libpq-dev", "RUN curl …", "AIRFLOW__CORE__EXECUTOR", "FROM_OUTSIDE", "the service warehouse"):
        assert left in " ".join(setup["not_applied"])
    assert shell(indexed, "echo ${STAGE:-unset}") == "unset"
    assert (
        "Deployment 2"
        in submit(
            visitor, f"{indexed.page}/environment", accept=[each["key"] for each in setup["suggestions"][:-1]]
        ).text
    )
    assert indexed.deployment(2)["python"] == "3.10"
    assert (
        shell(indexed, "python -c 'import mine' && echo $STAGE $(acme) $(which jq) ${DB_PASSWORD:-}")
        == "prod acme 1.0 /opt/programs/bin/jq"
    )


def test_large_libraries_are_imported_ahead_without_changing_what_tasks_see(project):
    project.deploy("""
        was_warm = "numpy" in sys.modules
        with DAG("dag", schedule=None):
            @task
            def draw():
                import numpy.random
                return [was_warm, numpy.random.random()]
            draw.override(task_id="a")() >> draw.override(task_id="b")()
    """)
    assert not project.run("dag").xcom("a")[0]
    run = until(lambda: (run := project.run("dag")).xcom("a")[0] and run)
    assert run.xcom("a")[1] != run.xcom("b")[1]


def test_check_needs_no_server(server, tmp_path):
    files = {
        "dags/good.py": code(
            'with DAG("good"):\n    BashOperator(task_id="a", bash_command="curl http://localhost:9/{{ var.value.path }}") >> EmptyOperator(task_id="b")'
        ),
        "dags/needy.py": code('import tqdm\nVariable.get("region")'),
        "dags/online.py": code('import socket\nassert socket.if_nameindex() == [(1, "lo")]'),
    }
    for name, content in files.items():
        (tmp_path / "repo" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "repo" / name).write_text(content)
    done = server.run("check", tmp_path, "--offline", "--json", "--airflow", "3", check=False)
    result = json.loads(done.stdout)
    assert (done.returncode, result["dags"]) == (
        1,
        [{"dag_id": "good", "file": "repo/dags/good.py", "tasks": {"a": ["b"], "b": []}}],
    )
    assert [(error["file"], error["line"]) for error in result["errors"]] == [("repo/dags/needy.py", 15)]
    assert (result["variables"], list(result["packages_added"])) == (["path", "region"], ["tqdm"])
    (tmp_path / "repo/dags/needy.py").unlink()
    printed = server.run("check", tmp_path / "repo", "--offline").stdout
    for words in ("ok     dags/good.py: good (2 tasks)", "Airflow 2's rules", "localhost is the task's own sandbox"):
        assert words in printed
