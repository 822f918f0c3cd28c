import pytest

from support import submit


@pytest.fixture(scope="module")
def project(server):
    return server.project().deploy("""
        for name in "abc":
            with DAG(name, schedule=None, tags=[name, "all"]):
                task(lambda dag_run: print("hello") or dag_run.conf, task_id="echo")()
    """)


@pytest.mark.parametrize("api", [1, 2])
def test_a_run_from_trigger_to_log(project, api):
    assert (
        project.call("PATCH", "/dags/a", {"is_paused": False}, api=api, update_mask="is_paused")["is_paused"] is False
    )
    conf = {"z": 1, "a": "x\0y"}
    body = {"dag_run_id": f"v{api}", "logical_date": f"2024-01-0{api}T01:00:00+01:00", "conf": conf}
    made = project.call("POST", "/dags/a/dagRuns", body, api=api)
    assert made["logical_date"] == {1: "2024-01-01T00:00:00+00:00", 2: "2024-01-02T00:00:00Z"}[api]
    project.finished_runs("a", len(project.runs("a")))
    task = f"/dags/a/dagRuns/v{api}/taskInstances/echo"
    assert project.get(task, api=api)["state"] == "success"
    value = project.get(f"{task}/xcomEntries/return_value", api=api)["value"]
    assert value == (str(conf) if api == 1 else conf)
    log = project.http.get(f"{project.api}/v{api}{task}/logs/1", headers={"Accept": "application/json"}).json()[
        "content"
    ]
    assert log.startswith("hello\n") if api == 1 else log[0] == {"event": "hello"}
    assert project.request("POST", "/dags/a/dagRuns", body, api=api).status_code == 409


def test_a_log_as_ndjson(project):
    run = project.run("b")
    url = f"{project.api}/v2{run.path}/taskInstances/echo/logs/1"
    assert project.http.get(url, headers={"Accept": "application/x-ndjson"}).text.startswith('{"event": "hello"}\n')


def test_lists_filter_order_and_page(project):
    def ids(**query):
        found = project.get("/dags", **query)
        return [dag["dag_id"] for dag in found["dags"]], found["total_entries"]

    assert ids(limit=2) == (["a", "b"], 3)
    assert ids(limit=2, offset=2) == (["c"], 3)
    assert ids(offset=9) == ([], 3)
    assert ids(order_by="-dag_id", tags=["a", "c"]) == (["c", "a"], 2)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/dags?colour=red", None, 400, "Not supported here: colour"),
        ("GET", "/dags?limit=many", None, 422, "['query', 'limit']"),
        ("GET", "/dags?order_by=colour", None, 400, "Cannot order by colour"),
        ("GET", "/dags/a/dagRuns?start_date_gte=today", None, 422, "start_date_gte"),
        ("GET", "/dags/a/dagRuns?state=green", None, 400, "state cannot be green"),
        ("GET", "/nothing", None, 404, "no such call"),
        ("GET", "/dags/nothing", None, 404, "There is no DAG nothing"),
        ("GET", "/dags/a/dagRuns/nothing", None, 404, "has no run nothing"),
        ("POST", "/dags/a/dagRuns", {"conf": [1]}, 422, "conf"),
        ("POST", "/dags/a/dagRuns", {"config": {}}, 400, "Unknown fields: config"),
        ("POST", "/dags/a/dagRuns", {"dag_run_id": "a/b"}, 400, "may hold only"),
        ("POST", "/dags/a/dagRuns", {"dag_run_id": "scheduled__1"}, 400, "kept for the scheduler"),
        ("POST", "/dags/a/dagRuns", {"logical_date": "soon"}, 422, "logical_date"),
        ("POST", "/dags/a/dagRuns", [], 422, "Expected a dictionary"),
        ("POST", "/dags/a/clearTaskInstances", {"task_ids": [5]}, 422, "task_ids"),
        ("POST", "/variables", {"key": "k" * 251, "value": ""}, 400, "1 to 250 characters"),
        ("POST", "/connections", {"connection_id": "c", "conn_type": "x", "extra": "{"}, 400, "not valid JSON"),
        ("DELETE", "/pools/default_pool", None, 400, "cannot be deleted"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(project, method, path, body, status, cause):
    response = project.request(method, path, body)
    assert (response.status_code, cause in str(response.json()["detail"])) == (status, True), response.text


def test_a_nul_in_an_address_is_refused(project):
    assert project.request("GET", "/dags/a%00").status_code == 400


@pytest.mark.parametrize(
    ("kind", "name", "body", "change"),
    [
        ("variables", "a/b c", {"key": "a/b c", "value": " one\n"}, {"value": "two"}),
        ("connections", "c", {"connection_id": "c", "conn_type": "http", "host": "one"}, {"host": "two"}),
        ("pools", "p", {"name": "p", "slots": 1}, {"slots": 2}),
    ],
)
def test_create_read_change_delete(project, kind, name, body, change):
    assert project.request("POST", f"/{kind}", body).status_code == 201
    assert project.request("POST", f"/{kind}", body).status_code == 409
    assert project.get(f"/{kind}/{name}").items() >= body.items()
    project.call("PATCH", f"/{kind}/{name}", change | {"description": "left out"}, update_mask=next(iter(change)))
    assert project.get(f"/{kind}/{name}", api=1).items() >= (body | change | {"description": None}).items()
    project.call("DELETE", f"/{kind}/{name}")
    assert project.request("GET", f"/{kind}/{name}").status_code == 404


def test_clearing_is_a_dry_run_unless_told_otherwise(project):
    run = project.run("c")
    listed = project.call("POST", "/dags/c/clearTaskInstances", {"only_failed": False})["task_instances"]
    assert ([each["task_id"] for each in listed], run.state, run.tries()) == (["echo"], "success", {"echo": 1})


def test_the_page_triggers_a_run_with_a_conf(project, visitor):
    dag = f"{project.page}/dags/b"
    assert "not valid JSON" in submit(visitor, f"{dag}/trigger", page=dag, conf="{oops").text
    assert "/runs/manual__" in submit(visitor, f"{dag}/trigger", page=dag, conf='{"day": 3}').url
    assert project.runs("b")[-1]["conf"] == {"day": 3}


@pytest.mark.parametrize(
    "conf", ['{"a": 1e999}', '{"a": NaN}', '{"a": "\\ud800"}', '{"a": %s}' % ("[" * 5000 + "]" * 5000)], ids=range(4)
)
def test_a_conf_that_could_not_be_read_back_is_refused(project, conf):
    headers, before = {"Content-Type": "application/json"}, len(project.runs("a"))
    response = project.http.post(f"{project.api}/v2/dags/a/dagRuns", f'{{"conf": {conf}}}', headers=headers)
    assert (response.status_code, len(project.runs("a"))) == (400, before)
