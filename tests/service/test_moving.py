"""Importing and exporting Variables, Connections, pools and environment variables."""

import json
import random
import re

import pytest
import yaml

from support import submit

ASTRO = """
airflow:
  connections:
    - conn_id: db
      conn_type: postgres
      conn_host: db.example
      conn_login: etl
      conn_password: 0123456
      conn_port: 5432
      conn_extra: {keepalives: 1, verify: false, zip: 01234}
    - conn_id:
      conn_type:
      conn_extra:
        example_extra_field: example-value
  pools:
    - pool_name: slow
      pool_slot: 2
      pool_description:
  variables:
    - {variable_name: country, variable_value: NO}
    - {variable_name: version, variable_value: 1.10}
"""
DB = {"conn_type": "postgres", "host": "h", "login": "me", "password": "p #w/", "schema": "s", "port": 5432}


def send(project, name, content, status=200, **fields):
    response = project.http.post(f"{project.own_api}/import", fields, files={"file": (name, content)})
    assert response.status_code == status, response.text
    return (
        {item["name"]: item["effect"] for item in response.json()["items"]}
        if response.ok
        else response.json()["detail"]
    )


def exported(project, kind):
    return project.http.get(f"{project.own_api}/export/{kind}")


def test_astros_settings_keep_their_values_as_typed(project):
    assert send(project, "airflow_settings.yaml", ASTRO) == dict.fromkeys(["db", "slow", "country", "version"], "added")
    assert exported(project, "variables").json() == {"country": "NO", "version": "1.10"}
    db = exported(project, "connections").json()["db"]
    assert (db["password"], db["port"], json.loads(db["extra"])) == (
        "0123456",
        5432,
        {"keepalives": 1, "verify": False, "zip": "01234"},
    )
    assert project.get("/pools/slow")["slots"] == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps({"db": DB}).encode("utf-16")),
        ("a.yaml", yaml.dump({"db": DB}).replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.env", "db=postgres://me:p%20%23w%2F@h:5432/s\n"),
        ("a.env", "db = 'postgres://me:p%20%23w%2F@h:5432/s'  # by hand\n"),
        ("a.env", f"db={json.dumps(DB)}\n"),
    ],
)
def test_each_form_of_exported_connections(project, name, content):
    assert send(project, name, content) == {"db": "added"}
    assert exported(project, "connections").json()["db"] == DB | {"extra": None, "description": None}


def test_the_page_previews_with_no_secret_and_then_imports(project, visitor):
    project.set("kept", "ours")
    content = json.dumps(
        {
            "kept": "theirs",
            "api_token": "hush-hush",
            "table": {"a": [1]},
            "noted": {"value": "v", "description": "d"},
            "": 1,
        }
    )
    preview = submit(visitor, f"{project.page}/move", files={"file": ("export.json", content)}).text
    assert "1 kept, 3 added, 1 skipped" in preview
    assert "hush" not in preview
    assert project.variable("table") is None
    submit(visitor, f"{project.page}/move", held=re.search(r'name="held" value="([^"]+)', preview)[1])
    assert (project.variable("kept"), json.loads(project.variable("table"))) == ("ours", {"a": [1]})
    assert [project.get("/variables/noted")[name] for name in ("value", "description")] == ["v", "d"]
    effects = send(project, "export.json", content, overwrite=True)
    assert (effects["kept"], effects["table"], project.variable("kept")) == ("replaced", "unchanged", "theirs")


@pytest.mark.parametrize("dialect", [2, 3])
def test_an_export_imports_as_it_was(server, dialect):
    old, new, generator = server.project(dialect), server.project(dialect), random.Random(dialect)
    for number in range(30):
        text = "".join(
            generator.choices(["\\", '"', "'", "\n", "\r", " ", "#", "$", "{A}", "n", "é", "=", "1"], k=number % 9)
        )
        old.setenv(**{f"V{number}": text})
        old.call("POST", "/variables", {"key": f"v{number}", "value": text, "description": text})
    old.connect("db", **DB)
    old.call("POST", "/pools", {"name": "slow", "slots": -1, "include_deferred": True})
    for kind in ("variables", "connections", "pools", "environment"):
        file = exported(old, kind)
        send(new, "file", file.content)
        assert exported(new, kind).text == file.text


def test_only_owners_export_and_each_export_is_recorded(server, visitor):
    project = server.project(org="exporters")
    assert exported(project, "connections").ok
    assert "token” from 127.0.0.1 (connections: 0)" in server.visitor("exporters").get(f"{project.page}/move").text
    server.shell(
        "from apps.accounts.models import Membership as M; M.objects.filter(organization__slug='exporters').update(role='admin')"
    )
    assert exported(project, "connections").status_code == 403


def test_a_bad_file_names_its_fault_and_shows_no_secret(project):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    for name, content, status, words in [
        ("v.json", '{"password": "hush",\n}', 400, "line 2"),
        ("c.yaml", "db:\n  password: hush\n host: x", 400, "line 3"),
        (".env", 'A=1\n\nB="hush\n', 400, "Line 3"),
        ("v.json", "[]", 400, "not one of"),
        ("v.json", "", 400, "nothing to import"),
        ("v.json", b'{"a": "\xe9"}', 400, "UTF-8"),
        ("c.yaml", bomb, 413, "aliases"),
        ("v.json", json.dumps(dict.fromkeys(map(str, range(10_001)))), 413, "10,000"),
    ]:
        message = send(project, name, content, status)
        assert words in message
        assert "hush" not in message
    assert send(project, ".env", "HOME=/x\nexport DB_PASS=hush # ours\n") == {"HOME": "skipped", "DB_PASS": "added"}
    assert project.own("GET", "/environment")["variables"][0]["value"] == "***"
