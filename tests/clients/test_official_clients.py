"""Airflow's own Python clients, which check each reply against its schema. They share a name, so each has a process."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from clients.specifications import operations, with_ones
from dagyard import config
from support import ROOT, SHELL, Run, http


@pytest.mark.parametrize(("api", "release"), [(1, "2.10.0"), (2, "3.3.2")])
def test_the_official_client_drives_every_operation_that_is_not_a_501(server, shop, depot, api, release):
    if not (packages := config.cache_folder() / f"airflow-client-{release}").exists():
        install = "pip", "install", "--quiet", "--target", packages, f"apache-airflow-client=={release}"
        subprocess.run([sys.executable, "-m", *install], check=True)
    script = [sys.executable, Path(__file__).with_name(f"drive_v{api}.py"), shop.api, depot.api, server.tokens["acme"]]
    done = subprocess.run(script, env={"PYTHONPATH": packages}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    driven = {(method, with_ones(path)) for method, path in json.loads(done.stdout)}
    answers = {
        (method, path): shop.request(method, path, api=api).status_code for method, path in operations(api) - driven
    }
    assert {operation: status for operation, status in answers.items() if status != 501} == {}
    manual = (ROOT / "docs/reference/api.md").read_text()
    assert [path for _, path in answers if not any(f"`{part}`" in manual for part in path.split("/"))] == []


def test_a_wrong_password_opens_nothing_and_what_has_no_meaning_says_where_to_look(project):
    assert http().get(f"{project.api}/v1/dags", auth=("admin", "admin")).status_code == 401
    assert http().post(project.api.replace("/api", "/auth/token"), json={"password": "admin"}).status_code == 401
    response = project.request("GET", "/users/admin", api=1)
    assert (response.status_code, "Members page" in response.json()["detail"]) == (501, True)


def test_bad_input_names_its_field(project):
    project.deploy({"dags/shell.py": SHELL})
    for method, path, body, query, words in [
        ("POST", "/dags/~/dagRuns/list", {"duration_gte": 1e300}, {}, "duration_gte"),
        ("POST", "/dags/~/dagRuns/list", {"dag_ids": ["\0"]}, {}, "NUL"),
        ("POST", "/dags/~/dagRuns/list", [], {}, "JSON object"),
        ("POST", "/dags/~/dagRuns/~/taskInstances/list", {"executor": ["x"]}, {}, "executor"),
        ("POST", "/dags/shell/dagRuns", {"drain_dag": True}, {}, "drain_dag"),
        ("GET", "/dags", None, {"fields": "size"}, "size"),
        ("GET", "/dags", None, {"tags_match_mode": "some"}, "tags_match_mode"),
        ("PATCH", "/dags", {"is_paused": True}, {}, "dag_id_pattern"),
        ("PATCH", "/dags", {"is_paused": True}, {"dag_id_pattern": " |"}, "nothing to match"),
        ("PATCH", "/variables", {"actions": [{"action": "create", "entities": [{"key": "a"}]}]}, {}, "value"),
        ("PATCH", "/pools", {"actions": [{"action": "delete", "entities": [{}]}]}, {}, "name"),
    ]:
        response = project.request(method, path, body, **query)
        assert (response.status_code in (400, 422), words in response.text) == (True, True), response.text


def test_a_bulk_action_happens_whole_or_not_at_all(project):
    entities = [{"key": "new", "value": 1}, {"key": "x" * 300, "value": 2}]
    reply = project.call("PATCH", "/variables", {"actions": [{"action": "create", "entities": entities}]})
    assert (reply["create"]["errors"][0]["status_code"], project.variable("new")) == (400, None)


def test_a_run_that_is_running_is_not_deleted_and_a_retired_dag_is_deleted_whole(server, shop):
    assert shop.clear("etl", task_group_id="load", dry_run=True)["total_entries"] == 2
    run = shop.trigger("waits").wait_for("t", "running")
    assert [shop.request("DELETE", path).status_code for path in (run.path, "/dags/waits")] == [409, 409]
    assert shop.get(f"{run.path}/taskInstances/next/dependencies")["dependencies"][0]["reason"] == "It waits for: t"
    shop.set("go")
    run.wait()
    shop.deploy({"dags/shell.py": SHELL})
    for dag_id in ("waits", "etl", "report"):
        shop.call("DELETE", f"/dags/{dag_id}")
    assert [dag["dag_id"] for dag in shop.get("/dags", exclude_stale=False)["dags"]] == ["daily", "shell"]
    assert all(server.visitor().get(f"{shop.page}/{path}").ok for path in ("runs", "assets", "deployments/1"))


def test_a_change_goes_no_further_than_was_asked(shop):
    assert shop.call("PATCH", "/dags", {"is_paused": True}, dag_id_pattern="daily|")["total_entries"] == 1
    each = "/dags/etl/dagRuns/one/taskInstances/load.each"
    assert shop.request("PATCH", each, {"new_state": "failed", "dry_run": False}, api=1).status_code == 404
    shop.call("PATCH", f"{each}/0", {"note": "kept"})
    shop.call("PATCH", f"{each}/0", {"new_state": "failed", "note": None})
    assert shop.get(f"{each}/0")["note"] == "kept"
    value = {"__classname__": "builtins.tuple", "__data__": [5, 6, 7]}
    shop.call("PATCH", "/dags/etl/dagRuns/one/taskInstances/extract/xcomEntries/return_value", {"value": value})
    assert Run(shop, "etl", "one").clear("load.each").wait().xcom("load.each", map_index=2) == 7
