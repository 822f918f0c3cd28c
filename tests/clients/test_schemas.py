"""Schemathesis on all three APIs: no 500, and no reply that breaks its schema."""

import uuid
from contextlib import suppress

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core.errors import SerializationError
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from clients.specifications import specification
from support import http, says

pytestmark = pytest.mark.parametrize(
    "depth",
    [
        pytest.param({GenerationMode.POSITIVE: 2}, id="briefly"),
        pytest.param({GenerationMode.POSITIVE: 30, GenerationMode.NEGATIVE: 15}, id="deeply", marks=pytest.mark.slow),
    ],
)
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")  # In this order, so that there is something to read and to change.


def fuzz(document, url, session, depth, *, names, confine, checks):
    """Three cases in four take `names` for their parameters and fields, since made-up ones reach nothing but a 404."""
    schema, faults, statuses = schemathesis.openapi.from_dict(document), {}, []

    def attempt(case, is_real):
        for part in (case.path_parameters, case.query, case.body) if is_real else ():
            if isinstance(part, dict):
                part.update({name: value for name, value in names(case).items() if name in part})
        confine(case)
        with suppress(SerializationError):
            response = case.call(
                base_url=url, session=session, headers={"Authorization": session.headers["Authorization"]}, timeout=120
            )
            statuses.append(response.status_code)
            try:
                if response.status_code != 501:
                    assert response.status_code < 500, response.status_code
                    case.validate_response(response, checks=checks)
            except (AssertionError, FailureGroup) as error:
                found = [str(each)[:600] for each in getattr(error, "exceptions", [error])]
                faults.setdefault(case.operation.label, (found, response.request.url[:600], str(case.body)[:600]))

    operations = [each.ok() for each in schema.get_all_operations()]
    for operation in sorted(operations, key=lambda each: (METHODS.index(each.method.upper()), -len(each.path))):
        for mode, examples in depth.items():
            cases = hypothesis.given(operation.as_strategy(generation_mode=mode), st.sampled_from([True] * 3 + [False]))
            options = hypothesis.settings(max_examples=examples, phases=[hypothesis.Phase.generate])
            with suppress(Unsatisfiable, schemathesis.core.control.SkipTest):  # Some take no input that could be wrong.
                hypothesis.seed(1)(options(cases(lambda case, is_real: attempt(case, is_real))))()
    print(f"{len(statuses)} cases, {sum(status < 300 for status in statuses)} accepted")
    assert not faults, "\n".join(f"{label}: {fault}" for label, fault in faults.items())
    assert sum(status < 300 for status in statuses) > len(operations) / 2


def keep_to_loopback(value, port):
    """Whatever could be a Connection leads to our own server."""
    if isinstance(value, dict) and value.keys() & {"conn_type", "host", "port", "extra"}:
        value.update(conn_type="generic", host="127.0.0.1", port=port, extra="{}")
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        keep_to_loopback(part, port)


@pytest.mark.parametrize("api", [1, 2])
def test_airflows_api(depot, web_api, api, depth):
    document = specification(api)
    if api == 2:  # Every task instance matches both, so no server could keep to this.
        listed = document["components"]["schemas"]["ClearTaskInstanceCollectionResponse"]["properties"][
            "task_instances"
        ]
        listed["items"] = {"anyOf": listed["items"]["oneOf"]}
    asset = depot.get("/assets", name_pattern="stock")["assets"][0]
    real = {
        "dag_id": "make",
        "dag_run_id": "one",
        "task_id": "count",
        "group_id": "pack",
        "map_index": -1,
        "asset_id": asset["id"],
        "asset_alias_id": asset["aliases"][0]["id"],
        "uri": "s3:%2F%2Fdepot%2Fstock",
        "try_number": 1,
        "task_try_number": 1,
        "version_number": 1,
        "base_version_number": 1,
        "target_version_number": 2,
        "connection_id": "near",
        "pool_name": "default_pool",
        "key": "cursor",
        "xcom_key": "return_value",
        "file_token": depot.get("/dags/make")["file_token"],
        "event_log_id": depot.get("/eventLogs")["event_logs"][0]["event_log_id"],
    }

    def names(case):
        if case.path.endswith("/list"):
            return {}
        return real | ({"dag_id": "ask", "task_id": "ask"} if "hitlDetails" in case.path else {})

    def confine(case):
        for name in ("region_id", "region_index", "teams", "executor"):  # These are always refused.
            (case.query or {}).pop(name, None)
        if "/connections" in case.path:
            keep_to_loopback(case.body, web_api)
            if "test" in case.path and isinstance(case.body, dict):
                case.body["connection_id"] = "near"

    url = f"{depot.api}/v1" if api == 1 else depot.api.removesuffix("/api")
    fuzz(document, url, depot.http, depth, names=names, confine=confine, checks=[response_schema_conformance])


def test_our_own_api(server, web_api, depth):
    project = server.project(org=f"o{uuid.uuid4().hex}").deploy({"dags/talk.py": says("hello")})
    near, root = f"http://127.0.0.1:{web_api}/team/repo.git", f"{server.url}/api/orgs/{project.org}"
    channel = project.own("POST", "/channels", 201, name="hook", kind="webhook", target=near)
    project.own("PUT", "/git", url=near)
    (own_token,) = project.http.get(f"{root}/tokens").json()["tokens"]
    ids = {
        "channels": channel["id"],
        "rules": project.own("GET", "/rules")["rules"][0]["id"],
        "messages": project.own("POST", f"/channels/{channel['id']}/test", 202)["id"],
        "history-imports": project.own("POST", "/history-imports", 202, url=near, paused="keep")["id"],
        "invitations": project.own("POST", "/invitations", 201, email="a@fuzz.example", role="viewer")["id"],
        "tokens": project.own("POST", "/service-tokens", 201, name="ci", role="viewer")["id"],
        "members": project.own("GET", "/members")["members"][0]["id"],
    }

    def names(case):
        found = {"number": 1, "name": "one", "channels": ["hook"], "email": "b@fuzz.example"}
        found["id"] = next((pk for kind, pk in ids.items() if f"/{kind}/" in case.path), 0)
        found |= {"kind": "pools"} if "/export/" in case.path else {}
        return found | {"path": "dags%2Ftalk.py" if "{path}" in case.path else "/data/in"}

    def confine(case):
        """Nothing leads beyond loopback or asks for a download, and the token that calls is kept."""
        given, body = case.path_parameters or {}, case.body if isinstance(case.body, dict) else {}
        given.update(
            {name: value for name, value in (("org", project.org), ("project", project.slug)) if name in given}
        )
        if "/tokens/" in case.path and str(given["id"]) == str(own_token["id"]):
            given["id"] = 0
        if case.method == "PUT" and "/files/" in case.path:
            given["path"] = "notes.txt"
        pins = {
            "url": near,
            "target": near,
            "index_url": "",
            "python": "",
            "packages": [],
            "programs": [],
            "requirements_file": "",
        }
        body.update({name: value for name, value in pins.items() if name in body})
        if body.get("kind") == "pagerduty":
            body |= {"url": near, "target": "0" * 32}

    document = http().get(f"{server.url}/api/schema").json()
    checks = [response_schema_conformance, status_code_conformance]
    fuzz(document, server.url, project.http, depth, names=names, confine=confine, checks=checks)
