import gzip
import io
import os
import random
import stat
import tarfile
import zipfile

import pytest

from support import PREAMBLE, Server, code, descendants, submit, until, zipped

FIRST_LINE = PREAMBLE.count("\n") + 1


def dag(dag_id, task_id="work", command="true"):
    return code(
        f'with DAG("{dag_id}", schedule=None):\n    BashOperator(task_id="{task_id}", bash_command={command!r})'
    )


def tarred(files, mode="w:gz", links=(), **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **options) as archive:
        for name, target in dict(links).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content := content.encode()), 0o755
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def bomb():
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("zeros", "w") as file,
    ):
        for _ in range(501):
            file.write(bytes(1 << 20))
    return buffer.getvalue()


def damaged(content, at):
    return content[:at] + bytes(byte ^ 0xFF for byte in content[at : at + 4]) + content[at + 4 :]


GOOD = {"dags/a.py": dag("a"), "dags/b.py": dag("b")}
REFUSED = {
    "empty": (lambda: b"", 400, "is empty"),
    "not an archive": (lambda: b"hello, world" * 100, 400, "is not a zip, a tar or a .py file"),
    "zip cut short": (lambda: zipped(GOOD)[:-40], 400, "corrupt or cut short"),
    "zip damaged": (lambda: damaged(zipped(GOOD), 80), 400, "corrupt or cut short"),
    "tar cut between files": (lambda: tarred(GOOD, "w")[:1024], 400, "corrupt or cut short"),
    "tar.gz cut short": (lambda: tarred(GOOD)[:-20], 400, "corrupt"),
    "tar.gz with a wrong checksum": (lambda: damaged(tarred(GOOD), -8), 400, "corrupt"),
    "gzip of no tar": (lambda: gzip.compress(b"hello"), 400, "is not a zip"),
    "dots in a zip": (lambda: zipped({"dags/../../x.py": ""}), 400, "could lead out of the project"),
    "dots with backslashes": (lambda: zipped({"..\\x.py": ""}), 400, "could lead out of the project"),
    "dots in a tar": (lambda: tarred({"../x.py": ""}), 400, "could lead out of the project"),
    "absolute": (lambda: tarred({"/etc/x.py": ""}), 400, "'/etc/x.py' is an absolute path"),
    "drive letter": (lambda: zipped({"C:\\dags\\x.py": ""}), 400, "absolute path"),
    "file and folder": (lambda: zipped({"dags": "", "dags/a.py": ""}), 400, "both a file and a folder"),
    "long name": (lambda: zipped({"a" * 300: ""}), 400, "too long"),
    "too large": (lambda: bytes(101 << 20), 413, "larger than 100 MB"),
    "unpacks too large": (bomb, 413, "more than 500 MB"),
    "too many files": (lambda: zipped({f".git/{n}": "" for n in range(50_001)}), 413, "more than 50,000 files"),
}


@pytest.fixture(scope="module")
def settled(server):
    return server.project().deploy({"dags/kept.py": dag("kept")})


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_is_refused_with_the_reason_and_the_active_deployment_stays(settled, case):
    make, status, reason = REFUSED[case]
    response = settled.upload(make())
    assert (response.status_code, reason in response.json()["detail"]) == (status, True), response.text
    assert settled.http.get(f"{settled.deployments}/1").json()["status"] == "active"
    assert settled.http.get(f"{settled.deployments}/2").status_code == 404
    assert not [path for path in (settled.server.data / "trees").iterdir() if path.name.startswith(".")]


@pytest.mark.parametrize(
    "pack", [zipped, tarred, lambda files: tarred(files, "w:xz"), lambda files: tarred(files, "w:bz2")]
)
def test_damage_anywhere_is_refused_or_harmless(project, pack):
    whole, dice = pack(GOOD), random.Random(1)
    for _ in range(25):
        response = project.upload(damaged(whole, dice.randrange(len(whole))))
        assert response.status_code in (202, 400, 413), response.text


def test_the_page_gives_the_reason_too(settled, visitor):
    page = submit(visitor, f"{settled.page}/deployments", files={"archive": ("notes.zip", b"hello")}).text
    assert "notes.zip is not a zip, a tar or a .py file" in page
    page = submit(visitor, f"{settled.page}/deployments", files={"archive": ("big.zip", bytes(150 << 20))}).text
    assert "The upload is larger than 100 MB. Nothing was deployed." in page


@pytest.mark.parametrize(
    ("name", "content", "file"),
    [
        ("one.py", dag("one").encode(), "dags/one.py"),
        ("one.py", b"\xef\xbb\xbf" + dag("one").replace("\n", "\r\n").encode(), "dags/one.py"),
        ("p.tar.gz", tarred({"./dags/one.py": dag("one")}), "dags/one.py"),
        ("p.tar", tarred({"dags/one.py": dag("one")}, "w"), "dags/one.py"),
        ("p.zip", zipped({"p\\dags\\one.py": dag("one")}), "dags/one.py"),
        ("p.zip", zipped({"one.py": dag("one"), "README": ""}), "one.py"),
        ("p.zip", zipped({"dags/größe 1/one.py": dag("one")}), "dags/größe 1/one.py"),
        (
            "p.zip",
            zipped({"infra/airflow/dags/one.py": dag("one"), "tests/dags/no.py": dag("no")}),
            "infra/airflow/dags/one.py",
        ),
    ],
    ids=["py", "py from Windows", "tar.gz", "tar", "backslashes", "at the root", "spaces and umlauts", "deeper"],
)
def test_each_form_of_upload_runs(project, name, content, file):
    assert project.built(project.upload(content, name))["errors"] == []
    assert [each["relative_fileloc"] for each in project.get("/dags")["dags"]] == [file]
    assert project.run("one").state == "success"


def test_links_inside_the_project_work_and_others_are_skipped_with_a_warning(project):
    links = {
        "dags/shared.txt": "../include/note.txt",
        "dags/absolute": "/etc/passwd",
        "dags/above": "../../keys.json",
        "dags/top": "..",
        "dags/roundabout": "top/..",
    }
    files = {
        "dags/a.py": dag("a", command="cd $AIRFLOW_HOME/dags; echo $(cat shared.txt) $(ls -I '__*')"),
        "include/note.txt": "hi",
    }
    deployment = project.built(project.upload(tarred(files, links=links)))
    assert sorted(warning.split()[2] for warning in deployment["warnings"]) == [
        "dags/above",
        "dags/absolute",
        "dags/roundabout",
    ]
    assert project.run("a").xcom("work") == "hi a.py shared.txt top"


def test_nothing_is_written_through_a_link(project, tmp_path):
    link = zipfile.ZipInfo("dags/out")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    deployment = project.built(project.upload(zipped({link: str(tmp_path), "dags/out/planted": "x"})))
    assert "The link dags/out was skipped" in deployment["warnings"][0]
    assert not os.listdir(tmp_path)


def test_a_script_stays_executable(project):
    files = {"dags/a.py": dag("a", command="$AIRFLOW_HOME/dags/hello "), "dags/hello": "#!/bin/sh\necho hello"}
    project.built(project.upload(tarred(files)))
    assert project.run("a").xcom("work") == "hello"


def test_an_error_names_the_file_the_line_and_the_cause_and_harms_no_other(project):
    files = {
        "dags/good.py": dag("good"),
        "dags/syntax.py": code("x = 1\ny = (\n"),
        "dags/raises.py": code("import helpers\nhelpers.divide()"),
        "dags/helpers.py": "def divide():\n    return 1 / 0",
        "dags/cron.py": code('x = 1\nDAG = DAG("cron", schedule="0 25 * * *")'),
        "dags/argument.py": code('with DAG("x"):\n    BashOperator(task_id="t", bash_command="", colour=1)'),
        "dags/wide.py": dag("wide").encode("utf-16"),
    }
    errors = {error.pop("file"): error for error in project.deploy(files, clean=False)["errors"]}
    for name, line, cause in [
        ("syntax", FIRST_LINE + 1, "SyntaxError: '(' was never closed"),
        ("raises", FIRST_LINE + 1, "ZeroDivisionError: division by zero (in dags/helpers.py, line 2)"),
        ("cron", FIRST_LINE + 1, "'0 25 * * *' is not a cron expression"),
        ("argument", FIRST_LINE + 1, "BashOperator (task 't') has no argument 'colour'"),
        ("wide", 1, "saved as UTF-16"),
    ]:
        error = errors.pop(f"dags/{name}.py")
        assert (error["line"], cause in error["message"]) == (line, True), error
    assert not errors
    assert project.run("good").state == "success"


def test_pitfall_17_a_zip_of_the_folder_itself(project):
    deployment = project.deploy(
        {
            "proj/dags/a.py": code(
                'import lib.x\nwith DAG("a", schedule=None):\n    task(lambda: lib.x.NAME, task_id="t")()'
            ),
            "proj/plugins/lib/x.py": "NAME = 'from plugins'",
            "__MACOSX/proj/dags/._a.py": b"\0\5airflow dag",
            "proj/dags/._a.py": b"\0\5airflow dag",
            ".DS_Store": b"\0",
        },
        clean=False,
    )
    assert (deployment["errors"], deployment["warnings"]) == ([], [])
    assert project.run("a").xcom("t") == "from plugins"
    assert "No DAG was found in dags/" in project.deploy({"dags/notes.txt": ""}, clean=False)["warnings"][0]


def test_pitfall_18_modules_of_the_same_name_stay_apart(server, visitor):
    source = """
        import json
        from common.settings import NAME
        with DAG("%s", schedule=None):
            task(lambda: [NAME, Path(__file__).parent.name, json.dumps(1)], task_id="t")()
    """
    projects = {name: server.project() for name in ("east", "west")}
    for name, project in projects.items():
        project.deploy(
            {
                "dags/common/settings.py": f"NAME = {name!r}",
                "dags/a/etl.py": code(source % "a"),
                "dags/b/etl.py": code(source % "b"),
                "plugins/team/json.py": "raise RuntimeError('not the standard library')",
                "plugins/json.py": "raise RuntimeError('not the standard library')",
            }
        )
    for dag_id in "ab":
        for name, project in projects.items():
            assert project.run(dag_id).xcom("t") == [name, dag_id, "1"]
            assert f'"{dag_id}"' in visitor.get(f"{project.page}/dags/{dag_id}/code").text.replace("&quot;", '"')
            assert project.get(f"/dags/{dag_id}")["fileloc"] == f"/opt/airflow/dags/{dag_id}/etl.py"


def test_pitfall_19_top_level_code_that_hangs_or_exits(tmp_path):
    with Server(tmp_path, IMPORT_TIMEOUT=5) as server:
        project = server.project().deploy({"dags/good.py": dag("good")})
        bad = {
            "sleeps": "import subprocess\nsubprocess.Popen(['sleep', '4321'])\ntime.sleep(600)",
            "spins": "while True: pass",
            "exits": "sys.exit(0)",
            "vanishes": "os._exit(0)",
        }
        files = {"dags/good.py": dag("good")} | {f"dags/{name}.py": code(text) for name, text in bad.items()}
        assert {error["file"]: error["message"] for error in project.deploy(files, clean=False)["errors"]} == {
            "dags/sleeps.py": "Importing the file timed out after 5 s.",
            "dags/spins.py": "Importing the file timed out after 5 s.",
            "dags/exits.py": "The code exited: sys.exit(0)",
            "dags/vanishes.py": "Importing the file exited with code 0.",
        }
        assert project.run("good").state == "success"

        def only_fork_servers_are_left():
            python = set(server.pids("dagyard_runner")) - set(server.pids("bwrap"))
            # Each has one child, forked ahead of its next job.
            return all(len(descendants(pid)) <= 1 for pid in python) and not server.pids("sleep 4321")

        until(only_fork_servers_are_left)


def test_pitfall_22_a_renamed_task_keeps_its_history(project, visitor):
    old = project.deploy({"dags/a.py": dag("etl", "load", "echo loaded")}).run("etl")
    new = project.deploy({"dags/a.py": dag("etl", "load_v2")}).run("etl")
    assert (old.states(), new.states()) == ({"load": "success"}, {"load_v2": "success"})
    assert "loaded\n" in old.log("load")
    assert ">load</a>" in visitor.get(old.page).text
    assert "load_v2" not in visitor.get(old.page).text
    assert "loaded\n" in visitor.get(f"{old.page}/tasks/load").text
    assert old.clear().wait().states() == {"load": "removed", "load_v2": "success"}


def test_pitfall_24_two_files_claim_one_dag_id(project):
    first = project.deploy({"dags/two.py": dag("etl", "from_two")}).run("etl")
    for _ in range(2):
        clash = project.deploy(
            {"dags/one.py": dag("etl", "from_one"), "dags/two.py": dag("etl", "from_two")}, clean=False
        )
        (error,) = clash["errors"]
        assert (error["file"], error["line"]) == ("dags/one.py", FIRST_LINE)
        assert "both dags/two.py and dags/one.py" in error["message"]
        assert list(project.run("etl").states()) == ["from_two"]
    project.deploy({"dags/moved.py": dag("etl", "from_two")})
    assert project.runs("etl")[0]["dag_run_id"] == first.run_id
    assert project.get("/dags/etl")["relative_fileloc"] == "dags/moved.py"


def test_a_file_that_stops_importing_keeps_its_last_good_version(project, visitor):
    project.deploy({"dags/a.py": dag("a", command="echo good")})
    project.deploy({"dags/a.py": code("raise ValueError")}, clean=False)
    assert project.get("/dags/a")["has_import_errors"]
    assert "no longer loads" in visitor.get(f"{project.page}/dags/a").text
    assert project.run("a").xcom("work") == "good"


def test_removing_a_file_retires_its_dags_and_keeps_their_history(project):
    run = project.deploy({"dags/a.py": dag("a")}).run("a")
    project.deploy({"dags/b.py": dag("b")})
    assert (project.dag_ids(), run.state) == (["b"], "success")
    assert project.request("POST", "/dags/a/dagRuns", {}).status_code == 400
    assert project.deploy({"dags/a.py": dag("a")}).run("a").state == "success"


def test_a_file_heals_when_its_variable_is_set_and_follows_its_changes(project):
    source = 'for name in Variable.get("names").split():\n    with DAG(name, schedule=None):\n        EmptyOperator(task_id="t")'
    (error,) = project.deploy(source, clean=False)["errors"]
    assert "The Variable names does not exist" in error["message"]
    project.set("names", "a b")
    until(lambda: project.dag_ids() == ["a", "b"])
    assert project.get("/importErrors")["total_entries"] == 0
    project.set("names", "b c")
    until(lambda: project.dag_ids() == ["b", "c"])


def test_of_two_deployments_that_overlap_the_later_wins(project):
    slow = project.upload(zipped({"dags/a.py": code("wait_for('go')") + "\n" + dag("early")}))
    project.deploy({"dags/a.py": dag("late")})
    project.set("go")
    assert (project.built(slow)["status"], project.dag_ids()) == ("superseded", ["late"])


@pytest.mark.parametrize(("dialect", "pattern"), [(2, r"^old/|_draft\.py"), (3, "old/\n*_draft.py")])
def test_airflowignore_in_each_dialects_syntax(server, dialect, pattern):
    files = {f"dags/{name}.py": dag(name.replace("/", "_")) for name in ("kept", "old/gone", "sub/a_draft")}
    assert server.project(dialect).deploy(files | {"dags/.airflowignore": f"# notes\n{pattern}\n"}).dag_ids() == [
        "kept"
    ]


@pytest.mark.parametrize(
    ("files", "dialect", "reason"),
    [
        ({"dags/a.py": "from airflow.sdk import DAG"}, "3", "dags/a.py imports airflow.sdk."),
        ({"dags/a.py": "from airflow import DAG\nDAG('a', schedule_interval=None)"}, "2", "passes schedule_interval"),
        (
            {"dags/a.py": dag("a"), "requirements.txt": "apache-airflow[celery]==3.0.2\r\n"},
            "3",
            "requirements.txt names",
        ),
        ({"dags/a.py": dag("a")}, "2", "Nothing in the files belongs to Airflow 3 alone"),
    ],
)
def test_the_first_deployment_infers_the_dialect_and_says_why(server, visitor, files, dialect, reason):
    project = server.project(dialect=None)
    assert project.deploy(files, clean=False)["airflow_version"] == dialect
    assert reason in visitor.get(f"{project.page}/deployments/1").text


def test_changing_the_dialect_deploys_the_same_files_again(project, visitor):
    project.deploy('with DAG("a", start_date=datetime(2024, 1, 1)):\n    EmptyOperator(task_id="t")')
    assert project.get("/dags/a")["timetable_summary"] == "1 day, 0:00:00"
    submit(visitor, f"{project.page}/settings", dialect="3")
    until(lambda: project.get("/dags/a")["timetable_summary"] is None)
