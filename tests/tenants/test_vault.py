"""The pages for Connections, Variables and secret files, and SSH tunnels."""

import json
import re
from html import unescape

import pytest

from git_servers import GitServers
from support import SHELL, code, free_port, submit

READS = """
    from airflow.hooks.base import BaseHook
    with DAG("reads", schedule=None):
        @task
        def read(dag_run):
            found = BaseHook.get_connection(dag_run.conf["id"])
            return [found.get_uri(), found.login, found.password, found.extra_dejson]
        read()
"""


def resubmit(visitor, url, **changes):
    """As a browser would, with the fields that the page shows."""
    form = visitor.get(url).text.rpartition("<form")[2]
    fields = dict(re.findall(r'<input type="(?!checkbox)\w+" name="(\w+)" value="([^"]*)"', form))
    fields |= dict(re.findall(r'<textarea name="(\w+)"[^>]*>\n([^<]*)<', form))
    return visitor.post(url, {name: unescape(text).replace("\n", "\r\n") for name, text in fields.items()} | changes)


def test_pitfall_15_special_characters_survive_a_form_and_a_uri(project, visitor):
    page, login, password = f"{project.page}/secrets/connections", "me@corp", "p/a@s#s?:%"
    resubmit(visitor, f"{page}/edit?type=postgres", connection_id="typed", host="db", login=login, password=password)
    uri, *fields = project.deploy(READS).run("reads", conf={"id": "typed"}).xcom("read")
    submit(visitor, page, connection_id="pasted", uri=f" {uri}\r\n")
    assert project.run("reads", conf={"id": "pasted"}).xcom("read") == [uri, login, password, {}] == [uri, *fields]
    refused = submit(visitor, page, connection_id="raw", uri="postgres://me:pass/word@db:5432/x").text
    assert ("Percent-encode" in refused, "pass/word" in refused) == (True, False)


def test_editing_other_fields_keeps_the_secrets_which_are_never_shown(project, visitor):
    key, url = "-----BEGIN KEY-----\nabcdef\n-----END KEY-----", f"{project.page}/secrets/connections/edit?key=box"
    extra = {"private_key": key, "nested": {"api_key": "k-13579"}, "timeout": 5}
    project.connect("box", "ssh", host="old", schema="kept", password="p-24680", extra=json.dumps(extra))
    assert not re.search("abcdef|k-13579|p-24680", visitor.get(url).text)
    resubmit(visitor, url, host="new")
    uri, _, *secrets = project.deploy(READS).run("reads", conf={"id": "box"}).xcom("read")
    assert ("@new/kept" in uri, secrets) == (True, ["p-24680", extra])
    assert "must be a JSON object" in resubmit(visitor, url, extra="{oops").text


def test_a_variable_that_is_marked_is_hidden_and_masked_for_good(project, visitor):
    page = f"{project.page}/secrets/variables"
    resubmit(visitor, f"{page}/edit", key="plain", value="one\r\ntwo")
    resubmit(visitor, f"{page}/edit", key="a/b", value="v-97531", is_secret="on")
    resubmit(visitor, f"{page}/edit?key=a/b", description="Edited")
    project.own("PUT", "/previews/try", variables=["a/b"])
    assert (project.variable("plain"), project.variable("a/b")) == ("one\ntwo", "***")
    assert "v-97531" not in visitor.get(page).text + visitor.get(f"{project.page}--try/secrets/variables").text
    project.deploy(
        'with DAG("a", schedule=None):\n    task(lambda: print(v := Variable.get("a/b")) or v, task_id="t")()'
    )
    assert ((run := project.run("a")).log("t")[:4], run.xcom("t")) == ("***\n", "v-97531")
    submit(visitor, page, delete="plain")
    assert project.variable("plain") is None


def test_the_pages_say_which_dags_use_each(project, visitor):
    for name in ("named", "imported", "computed", "unused"):
        project.set(name)
    sources = {"a": 'task(lambda: Variable.get("named", 1), task_id="t")()', "b": 'Variable.get("IMPORTED".lower())'}
    sources["c"] = 'task(lambda: Variable.get("COMPUTED".lower()), task_id="t")()'
    project.deploy(
        {f"dags/{name}.py": code(f'with DAG("{name}", schedule=None):\n    {text}') for name, text in sources.items()}
    )
    project.run("c")
    rows = re.findall(r'\?key=(\w+)"(.*?)</tr>', visitor.get(f"{project.page}/secrets/variables").text, re.DOTALL)
    assert {name: re.findall(r'/dags/(\w+)"', row) for name, row in rows} == {
        "named": ["a"],
        "imported": ["b"],
        "computed": ["c"],
        "unused": [],
    }


def test_secret_files_appear_at_their_paths_masked_and_never_on_the_disk(project, server, visitor):
    def add(path, content):
        return project.http.post(f"{project.own_api}/secret-files", {"path": path}, files={"file": content})

    project.deploy({"dags/shell.py": SHELL, "dags/config.ini": "sample"})
    for path in ("dags/config.ini", "~/.aws/credentials", "/etc/app/key"):
        assert add(path, b"region = west\r\npassword = f-8642-0\r\n").ok
    submit(visitor, f"{project.page}/secrets/files", path="/data/binary", files={"file": b"\xff\0"})
    run = project.shell(
        "grep pass /etc/app/key; cat dags/config.ini ~/.aws/credentials /etc/app/key /data/binary | wc -c"
    )
    assert (run.xcom("run"), "password = ***" in run.log("run")) == (str(3 * 36 + 2), True)
    stored = (path for path in (server.data / "disks").rglob("c[or]*") if not path.is_symlink() and path.is_file())
    assert "f-8642-0" not in server.dump() + "".join(path.read_text(errors="replace") for path in stored)
    for path in (
        "/usr/bin/env",
        "/etc",
        "/opt/airflow",
        "/proc/1",
        "../python/x",
        "/etc/app/key/inner",
        "/data/",
        "/",
        "a\nb",
    ):
        assert add(path, b"x").status_code in (400, 409), path
    assert add("/run/large", b"x" * (2**20 + 1)).status_code == 413
    project.own("DELETE", "/secret-files/data/binary", 204)
    project.own("DELETE", "/secret-files/opt/airflow/dags/config.ini", 204)
    assert project.shell("echo $(ls /data; cat dags/config.ini)").xcom("run") == "sample"


@pytest.mark.usefixtures("networked")
def test_a_tunnel_reaches_a_port_that_is_closed_to_sandboxes(server, tmp_path):
    ports = {f"git_{scheme}": free_port() for scheme in ("http", "https", "ssh")}
    project, visitor = server.project(org="tunnels"), server.visitor("tunnels")
    page = f"{project.page}/secrets/connections/edit?key="
    with GitServers(tmp_path, ports) as hosts:
        hosts.authorize(hosts.new_key("ours"))
        key = {"private_key": (tmp_path / "ours").read_text(), "host_key": hosts.host_key}
        project.connect("bastion", "ssh", host="127.0.0.1", port=ports["git_ssh"], login="git", extra=json.dumps(key))
        project.connect("web", "http", host="127.0.0.1", port=ports["git_http"])
        assert "deploy something first" in resubmit(visitor, f"{page}web", test="yes").text
        project.deploy("""
            import requests
            from airflow.hooks.base import BaseHook
            web = BaseHook.get_connection("web")
            with DAG("calls", schedule=None):
                task(lambda: [requests.get(f"http://{web.host}:{web.port}/private").status_code for _ in "ab"], task_id="t")()
        """)
        assert "the test failed: ConnectionRefusedError" in resubmit(visitor, f"{page}web", test="yes").text
        assert "The SSH tunnel failed" in resubmit(visitor, f"{page}web", extra_ssh_tunnel="bastion", test="yes").text
        server.terms("tunnels", egress_allow=f"127.0.0.1:{ports['git_ssh']}")
        assert "the test passed" in resubmit(visitor, f"{page}web", test="yes").text
        assert project.run("calls").xcom("t") == [401, 401]
        resubmit(visitor, f"{page}bastion", extra_host_key=hosts.new_key("impostor"))
        assert "Host key verification failed" in project.run("calls").log("t")
