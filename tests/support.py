"""A real `dagyard up`, and clients that use it as people and programs do."""

import fcntl
import hashlib
import io
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import tempfile
import textwrap
import time
import uuid
import zipfile
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
import redis
import requests

from dagyard import config
from dagyard.embedded import toolchain
from dagyard.embedded.toolchain import install_from_conda

ROOT = Path(__file__).parent.parent
DAGYARD = [str(Path(sys.executable).with_name("dagyard"))]
PATIENCE = 120  # Only a broken build waits this long.
PREAMBLE = """\
import os, sys, time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator

def wait_for(name):
    while not Variable.get(name, default_var=None):
        time.sleep(0.15)

"""


def until(probe, what="a condition", patience=PATIENCE):
    limit, pause = time.monotonic() + patience, 0.04
    while not (value := probe()):
        assert time.monotonic() < limit, f"gave up waiting for {what}"
        time.sleep(pause := min(pause * 1.1, 0.3))
    return value


_reserved = []


def free_port():
    """Below those that the kernel hands out, and reserved against other test processes by a socket of its name."""
    for port in range(20000, 32768):
        with suppress(OSError):
            _reserved.append(socket.create_server(f"\0dagyard-tests-{port}", family=socket.AF_UNIX))
            socket.create_server(("", port)).close()
            return port
    raise AssertionError("no port is free")


def moment(text):
    return datetime.fromisoformat(text)


def code(text):
    """A DAG file with the usual imports."""
    return PREAMBLE + textwrap.dedent(text)


SHELL = code("""
    with DAG("shell", schedule=None):
        BashOperator(task_id="run", bash_command="{{ dag_run.conf.command }} ", cwd="/opt/airflow")
""")


def says(text, dag_id="talk"):
    """A DAG file whose one task returns the text."""
    return code(f'with DAG("{dag_id}", schedule=None):\n    task(lambda: {text!r}, task_id="say")()\n')


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command_line(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
    return ""


def descendants(pid):
    children = {}
    for stat in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            children.setdefault(int((stat / "stat").read_text().rpartition(")")[2].split()[1]), []).append(
                int(stat.name)
            )
    found = list(children.get(pid, []))
    for each in found:
        found += children.get(each, [])
    return found


def http():
    session = requests.Session()
    session.trust_env = False
    session.headers["Connection"] = "close"  # Or a request could meet the server closing an idle connection.
    return session


def migrated_database():
    """Making one takes most of a first start, so servers that do not test that start from a copy."""
    home = config.cache_folder() / "tests-database"
    sources = sorted([*ROOT.glob("apps/*/migrations/*.py"), ROOT / "requirements/dev.txt"])
    kept = home / hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=home) as draft:
                subprocess.run([*DAGYARD, "manage", "--data", draft, "migrate", "-v0"], check=True)
                Path(draft, "postgres").rename(kept)
    return kept


# Django takes a second to load, so it loads once, and each piece of code gets a fork.
_FORKING_SHELL = """
import io, json, os, sys, traceback
from contextlib import redirect_stdout
for line in sys.stdin:
    if not os.fork():
        try:
            with redirect_stdout(io.StringIO()) as output:
                exec(json.loads(line), {})
            print(json.dumps([output.getvalue(), ""]), flush=True)
        except BaseException:
            print(json.dumps(["", traceback.format_exc()]), flush=True)
        os._exit(0)
    os.wait()
"""


class Server:
    def __init__(self, folder, *arguments, command=DAGYARD, is_new=False, **settings):
        self.is_new, self._shell = is_new or command != DAGYARD, None
        self.data, self.port, self.command, self.arguments = folder / "data", free_port(), command, arguments
        self.url, self.log = f"http://127.0.0.1:{self.port}", folder / "output"
        self.environment = {name: value for name, value in os.environ.items() if name != "DAGYARD_EGRESS_ALLOW"}
        self.environment |= {f"DAGYARD_{name}": str(value) for name, value in ({"STOP_SECONDS": 1} | settings).items()}
        self.tokens, self.visitors = {}, {}

    def __enter__(self):
        if not (self.is_new or self.data.exists()):
            config.DataFolder(self.data).prepare()
            subprocess.run(["cp", "-a", migrated_database(), self.data / "postgres"], check=True)
        with self.log.open("w") as log:
            up = [*self.command, "up", *self.arguments, "--data", self.data, "--port", str(self.port)]
            self.process = subprocess.Popen(up, env=self.environment, stdout=log, stderr=log, cwd=self.log.parent)
        while "Dagyard is up" not in self.output:  # The very first start downloads, so it has no time limit.
            assert self.process.poll() is None, self.output
            time.sleep(0.05)
        return self

    def close_shell(self):
        if self._shell:
            self._shell.communicate()
            self._shell = None

    def __exit__(self, *_):
        self.close_shell()
        self.process.terminate()
        self.process.wait(PATIENCE)

    @property
    def output(self):
        return self.log.read_text()

    def skip_without_network(self):
        if "tasks will have no network" in self.output:
            pytest.skip("this user cannot open /dev/net/tun, so sandboxes have no network")

    def run(self, *arguments, check=True, **options):
        environment = self.environment | {"DAGYARD_DATA": str(self.data)}
        done = subprocess.run([*self.command, *arguments], env=environment, capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stderr
        return done

    def shell(self, source):
        """What some code prints, in the running server's Django."""
        self._shell = self._shell or subprocess.Popen(
            [*self.command, "manage", "--data", self.data, "shell", "-v0", "-c", _FORKING_SHELL],
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(json.dumps(textwrap.dedent(source)), file=self._shell.stdin, flush=True)
        output, error = json.loads(self._shell.stdout.readline())
        assert not error, error
        return output.strip()

    def admin(self, *arguments):
        """The last word that `dagyard admin` prints."""
        return self.shell(f"from dagyard.admin import admin; admin({arguments!r}, standalone_mode=False)").split()[-1]

    def pids(self, words):
        return [pid for pid in descendants(self.process.pid) if words in command_line(pid)]

    def healthy(self):
        with suppress(requests.ConnectionError):
            return http().get(f"{self.url}/healthz").ok

    def client(self, org="acme"):
        if org not in self.tokens:
            self.tokens[org] = self.admin("token", "--email", f"owner@{org}.example", "--org", org)
        return with_token(self.tokens[org])

    def sign_in_link(self, email):
        return self.admin("sign-in-link", "--email", email)

    def visitor(self, org="acme"):
        """Signed in to the pages."""
        if org not in self.visitors:
            self.client(org)
            self.visitors[org] = http()
            self.visitors[org].get(self.sign_in_link(f"owner@{org}.example")).raise_for_status()
        return self.visitors[org]

    @cached_property
    def operator(self):
        (session := http()).get(self.sign_in_link("owner@localhost")).raise_for_status()
        return session

    def terms(self, org, **terms):
        """Any that is left out goes back to its default."""
        assert "The terms are saved" in submit(self.operator, f"{self.url}/operator/{org}", **terms).text

    def forget_attempts(self):
        with redis.Redis(unix_socket_path=str(config.DataFolder(self.data).redis_socket)) as broker:
            for key in broker.scan_iter("*allauth*"):
                broker.delete(key)

    def dump(self):
        """All that PostgreSQL and Redis hold, and the server's output."""
        programs, sockets = toolchain.locate().programs, config.DataFolder(self.data).sockets
        rows = subprocess.check_output([programs / "pg_dump", "-h", sockets, "-U", "dagyard", "postgres"], text=True)
        with redis.Redis(unix_socket_path=str(sockets / "redis")) as broker:
            broker.config_set("rdbcompression", "no")
            return rows + str([(key, broker.dump(key)) for key in broker.scan_iter()]) + self.output

    def project(self, dialect=2, org="acme"):
        slug = f"p{uuid.uuid4().hex[:8]}"
        body = {"slug": slug, "airflow_version": dialect and str(dialect)}
        assert self.client(org).post(f"{self.url}/api/orgs/{org}/projects", json=body).status_code == 201
        return Project(self, org, slug)


def submit(session, url, /, page=None, files=None, **fields):
    """Send a page's form."""
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', session.get(page or url).text)[1]
    return session.post(url, {"csrfmiddlewaretoken": token, **fields}, files=files)


def shown_once(response):
    """A new token, or an invitation's link."""
    return re.search(r'id="once">([^<]+)<', response.text)[1]


def key_of(response, action, after=""):
    """The first value of that action's button, as `verb:5`, that follows some text of the page."""
    return re.search(rf'{re.escape(after)}.*?value="({action}:\d+)"', response.text, re.DOTALL)[1]


def with_token(token):
    (session := http()).headers["Authorization"] = f"Bearer {token}"
    return session


def join(link, email, password="kettle-lantern-9"):
    """Follows an invitation as someone with no account. Returns their session."""
    page = (person := http()).get(link).url
    submit(person, submit(person, page, email=email, password1=password, next=urlsplit(link).path).url)
    return person


class Project:
    def __init__(self, server, org, slug, token_of=None):
        self.org = org
        self.server, self.slug, self.http = server, slug, server.client(token_of or org)
        self.own_api = f"{server.url}/api/orgs/{org}/projects/{slug}"
        self.deployments = f"{self.own_api}/deployments"
        self.api = f"{server.url}/airflow/{org}/{slug}/api"
        self.page = f"{server.url}/p/{org}/{slug}"

    def upload(self, content, name="project.zip"):
        return self.http.post(self.deployments, files={"archive": (name, content)})

    def built(self, response):
        assert response.status_code == 202, response.text
        return self.deployment(response.json()["number"])

    def deployment(self, number):
        url = f"{self.deployments}/{number}"
        until(lambda: self.http.get(url).json()["status"] != "building", "the build", patience=10 * PATIENCE)
        return self.http.get(url).json()

    def deploy(self, files, *, clean=True):
        deployment = self.built(self.upload(zipped({"dags/dag.py": code(files)} if isinstance(files, str) else files)))
        assert deployment["status"] == "active", deployment["errors"]
        assert not (clean and deployment["errors"]), deployment["errors"]
        return self if clean else deployment

    def own(self, method, path, status=200, **body):
        """A call of Dagyard's own API."""
        response = self.http.request(method, self.own_api + path, json=body if method != "GET" else None)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def messages(self, count=1):
        """Oldest first, once there are so many and none is waiting."""

        def ended():
            found = self.own("GET", "/messages")["messages"]
            return len(found) >= count and all(each["status"] != "waiting" for each in found) and found[::-1]

        return until(ended, f"{count} messages")

    def shell(self, command):
        """A run of the DAG in SHELL."""
        return self.run("shell", conf={"command": command})

    def request(self, method, path, body=None, *, api=2, **query):
        return self.http.request(method, f"{self.api}/v{api}{path}", json=body, params=query)

    def call(self, method, path, body=None, **options):
        response = self.request(method, path, body, **options)
        assert response.ok, response.text
        return response.json() if response.content else None

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def dag_ids(self):
        return [dag["dag_id"] for dag in self.get("/dags", limit=100)["dags"]]

    def pause(self, dag_id, paused=True):
        return self.call("PATCH", f"/dags/{dag_id}", {"is_paused": paused})

    def unpause(self, dag_id):
        return self.pause(dag_id, False)

    def set(self, key, value="yes"):
        self.call("POST", "/variables", {"key": key, "value": value}, api=1)

    def connect(self, conn_id, conn_type, **fields):
        self.call("POST", "/connections", {"connection_id": conn_id, "conn_type": conn_type} | fields)

    def setenv(self, **variables):
        for name, value in variables.items():
            response = self.http.put(f"{self.own_api}/environment/{name}", json={"value": value})
            assert response.ok, response.text
        return self

    def choose(self, **choices):
        """Returns the deployment that this starts, if there are files."""
        response = self.http.patch(f"{self.own_api}/setup", json=choices)
        assert response.ok, response.text
        return response.json()["deployment"] and self.deployment(response.json()["deployment"])

    def variable(self, key):
        return self.request("GET", f"/variables/{key}").json().get("value")

    def trigger(self, dag_id, **body):
        self.unpause(dag_id)
        return Run(self, dag_id, self.call("POST", f"/dags/{dag_id}/dagRuns", body)["dag_run_id"])

    def run(self, dag_id, **body):
        return self.trigger(dag_id, **body).wait()

    def said(self, dag_id="talk"):
        return self.run(dag_id).xcom("say")

    def runs(self, dag_id, **query):
        return self.get(f"/dags/{dag_id}/dagRuns", limit=100, **query)["dag_runs"]

    def finished_runs(self, dag_id, count):
        until(lambda: len(self.runs(dag_id, state=["success", "failed"])) >= count, f"{count} runs of {dag_id}")
        return self.runs(dag_id)

    def first_run(self, dag_id):
        self.unpause(dag_id)
        return Run(self, dag_id, until(lambda: self.runs(dag_id), "a run")[0]["dag_run_id"])

    def clear(self, dag_id, **body):
        return self.call("POST", f"/dags/{dag_id}/clearTaskInstances", {"dry_run": False, "only_failed": False} | body)


class Run:
    def __init__(self, project, dag_id, run_id):
        self.project, self.dag_id, self.run_id = project, dag_id, run_id
        self.path = f"/dags/{dag_id}/dagRuns/{quote(run_id)}"
        self.page = f"{project.page}/dags/{dag_id}/runs/{quote(run_id)}"

    @property
    def state(self):
        return self.project.get(self.path)["state"]

    def wait(self):
        until(lambda: self.state in ("success", "failed"), f"the end of {self.dag_id}")
        return self

    def tasks(self):
        rows = self.project.get(f"{self.path}/taskInstances", limit=100)["task_instances"]
        return {row["task_id"] + (f"[{row['map_index']}]" if row["map_index"] >= 0 else ""): row for row in rows}

    def states(self):
        return {name: row["state"] for name, row in self.tasks().items()}

    def succeeded(self):
        failed = [row for row in self.wait().tasks().values() if row["state"] == "failed"]
        assert self.state == "success", "\n".join(
            f"{row['task_id']}: {self.log(row['task_id'])[-3000:]}" for row in failed
        )
        return self

    def tries(self):
        return {name: row["try_number"] for name, row in self.tasks().items()}

    def wait_for(self, task_id, state):
        until(lambda: self.states().get(task_id) == state, f"{task_id} to be {state}")
        return self

    def xcom(self, task_id, key="return_value", **query):
        response = self.project.request("GET", f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}", **query)
        assert response.ok, (response.text, self.log(task_id))
        return response.json()["value"]

    def log(self, task_id, number=1):
        return self.project.request("GET", f"{self.path}/taskInstances/{task_id}/logs/{number}", api=1).text

    def wait_for_log(self, task_id, words, number=1):
        until(lambda: words in self.log(task_id, number), f"{words!r} in the log of {task_id}")
        return self

    def clear(self, *task_ids, **body):
        self.project.clear(self.dag_id, dag_run_id=self.run_id, task_ids=task_ids or None, **body)
        return self

    def mark(self, task_id, state):
        self.project.call("PATCH", f"{self.path}/taskInstances/{task_id}", {"new_state": state})
        return self


def from_conda(name, *specs):
    """The folder of some programs, fetched once."""
    home = config.cache_folder() / name
    home.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{home}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / ".complete").exists():
            install_from_conda(specs, home)
            (home / ".complete").touch()
    return home


def self_signed(folder):
    """What a server on 127.0.0.1 needs for TLS, and the certificate that its clients must trust."""
    key, certificate = folder / "tls.key", folder / "tls.pem"
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = from_conda("sshd", "openssh", "openssl") / "bin/openssl"
    subprocess.run([openssl, *make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate.read_text()
