"""What the official clients' drivers leave out: cursors, filters, limits and refusals."""

import json

import pytest

import history
from support import Run, until, with_token


@pytest.fixture(scope="module")
def long_past(server):
    project = history.deploy(server.project(), 10)
    history.fill(project, 1, 2)
    for dag_id in ("dag_0001", "dag_0002", "dag_0003"):
        project.call("POST", f"/dags/{dag_id}/dagRuns", {"dag_run_id": "queued"})
    return project


@pytest.mark.parametrize("order", ["id", "-start_date", "duration,-dag_id", "state,-updated_at"])
def test_cursors_walk_a_list_both_ways_across_ties_and_nulls(long_past, order):
    def page(**query):
        found = long_past.get("/dags/~/dagRuns", order_by=order, **query)
        return [(run["dag_id"], run["dag_run_id"]) for run in found["dag_runs"]], found

    pages = [page(limit=2, cursor="")]
    while cursor := pages[-1][1]["next_cursor"]:
        pages.append(page(limit=2, cursor=cursor))
    assert [run for runs, _ in pages for run in runs] == page(limit=100)[0]
    assert [page(limit=2, cursor=found["previous_cursor"])[0] for _, found in pages[1:]] == [
        runs for runs, _ in pages[:-1]
    ]
    assert (len(pages), pages[0][1]["previous_cursor"]) == (12, None)
    other = long_past.request("GET", "/dags/~/dagRuns", order_by="run_id", cursor=pages[0][1]["next_cursor"])
    assert (other.status_code, "cursor" in other.text) == (400, True)


def test_each_filter_narrows_its_list(depot):
    tasks, later = "/dags/~/dagRuns/~/taskInstances", "2099-01-01T00:00:00Z"
    instance = Run(depot, "make", "one").tasks()["count"]["id"]
    wanted = [
        ("/dags", {"is_scheduled": True}, 1),
        ("/dags", {"is_scheduled": False}, 2),
        ("/dags", {"asset_dependency": "PRICES"}, 1),
        ("/dags", {"dag_run_state": "success"}, 1),
        ("/dags", {"dag_run_state": "running", "dag_run_end_date_lt": later}, 0),
        ("/dags", {"bundle_name": "other"}, 0),
        ("/dags", {"bundle_version": "abc"}, 0),
        ("/dags", {"dag_id_prefix_pattern": "m_k"}, 0),
        ("/dagTags", {"tag_name_pattern": "A_E"}, 1),
        ("/dagTags", {"tag_name_prefix_pattern": "ade"}, 0),
        ("/pools", {"pool_name_pattern": "other"}, 0),
        ("/dags/~/dagRuns", {"tags": "made"}, 1),
        ("/dags/~/dagRuns", {"updated_at_lt": later}, 2),
        ("/dags/~/dagRuns", {"updated_at_gte": later}, 0),
        ("/dags/~/dagRuns", {"consuming_asset_pattern": "stock"}, 0),
        ("/dags/make/dagRuns/~/taskInstances", {"cursor": "", "limit": 1, "order_by": "run_after"}, 4),
        (tasks, {"task_group_id": "pack"}, 3),
        (tasks, {"task_display_name_pattern": "the stock|ask"}, 2),
        (tasks, {"updated_at_gte": later}, 0),
        ("/assets", {"dag_ids": "both", "only_active": True}, 2),
        ("/assets", {"dag_ids": "ask"}, 0),
        ("/assets/events", {"extra": "shelf=top", "source_task_instance_id": instance}, 1),
        ("/assets/events", {"extra": "shelf=low"}, 0),
        ("/dags/both/assets/queuedEvents", {"before": "2020-01-01T00:00:00Z"}, 0),
        ("/dagWarnings", {"warning_type": "asset conflict"}, 0),
        ("/eventLogs", {"included_events": "trigger_dag_run,post_connection", "owner": "owner@acme.example"}, 3),
        ("/eventLogs", {"dag_id": "make", "excluded_events": "patch_dag"}, 1),
        ("/dags/~/dagRuns/~/hitlDetails", {"body_search": "x", "order_by": "-responded_at"}, 0),
    ]
    assert [(path, query, depot.get(path, **query)["total_entries"]) for path, query, _ in wanted] == wanted
    assert "hush" not in depot.request("GET", "/eventLogs").text
    assert "Not supported here: teams" in depot.request("GET", "/dags/~/dagRuns", teams="a").text


def test_a_deleted_instance_runs_again_with_its_run_but_one_of_a_running_run_is_kept(depot):
    run = Run(depot, "make", "one")
    assert depot.request("DELETE", "/dags/ask/dagRuns/one/taskInstances/ask").status_code == 409
    for path in ("pack.box", "pack.label?map_index=0"):
        depot.call("DELETE", f"{run.path}/taskInstances/{path}")
    assert set(run.states()) == {"count", "pack.label[1]"}
    depot.call("POST", f"{run.path}/clear", {"dry_run": False})
    assert run.succeeded().tries() == {"count": 2, "pack.box": 1, "pack.label[0]": 1, "pack.label[1]": 2}

    operator = depot.own("POST", "/tokens", 201, name="operator", role="operator")["secret"]
    actions = [{"action": action, "entities": [{"dag_run_id": "one"}]} for action in ("delete", "create")]
    reply = with_token(operator).patch(f"{depot.api}/v2/dags/make/dagRuns", json={"actions": actions}).json()
    assert [each["errors"][0]["status_code"] for each in reply.values()] == [403, 405]


def test_only_a_few_requests_may_wait_for_runs(long_past):
    def wait(run):
        return long_past.http.get(f"{long_past.api}/v2/dags/dag_0001/dagRuns/{run}/wait?interval=0.1", stream=True)

    first, second, third, of_ended = wait("queued"), wait("queued"), wait("queued"), wait("run1")
    assert (first.status_code, second.status_code, third.status_code, third.headers["Retry-After"]) == (
        200,
        200,
        429,
        "5",
    )
    assert of_ended.json() == {"state": "failed"}
    second.close()
    until(lambda: wait("queued"), "the place of a client that has gone").close()
    long_past.call("PATCH", "/dags/dag_0001/dagRuns/queued", {"state": "failed"})
    states = [json.loads(line)["state"] for line in first.iter_lines()]
    assert (states[0], states[-1]) == ("queued", "failed")


def test_a_connection_is_tested_as_stored_or_as_given_and_names_that_are_paths_still_work(networked, project, web_api):
    project.deploy('dag = DAG("bulk", schedule=None)')
    near = {"connection_id": "test", "conn_type": "generic", "host": "127.0.0.1", "port": web_api}
    assert project.call("POST", "/connections/enqueue-test", near | {"commit_on_success": True})["state"] == "success"
    assert project.call("POST", "/connections/test", {"connection_id": "test"})["status"]
    assert (project.get("/connections/test")["port"], project.get("/connections")["total_entries"]) == (web_api, 1)
    assert project.get("/dags/bulk")["dag_id"] == "bulk"

    before = project.get("/dags/bulk")
    assert project.request("PUT", f"/parseDagFile/{before['file_token']}").status_code == 201
    until(lambda: project.get("/dags/bulk")["last_parsed_time"] != before["last_parsed_time"], "the second parse")
