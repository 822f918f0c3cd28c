"""Cases whose results were recorded from Airflow 2.11.2 and 3.4.1. tests/recorded/README.md gives the format."""

import json
from urllib.parse import quote

import pytest

from support import ROOT, Run, files_in, until

CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(ROOT.glob("tests/recorded/*/case.json"))}
AIRFLOWS_OWN_KEYS = ("_", "skipmixin_key", "trigger_", "external_run_ids")


def outcome(run, case, api):
    project, tasks = run.project, run.wait().tasks()
    found = {name: {"state": row["state"], "try_number": row["try_number"]} for name, row in tasks.items()}
    for row in project.get(f"{run.path}/taskInstances/~/xcomEntries", limit=100, api=api)["xcom_entries"]:
        task_id, key, index = row["task_id"], row["key"], row["map_index"]
        if not key.startswith(AIRFLOWS_OWN_KEYS) and task_id not in case.get("ignore_xcoms_of", ()):
            value = run.xcom(task_id, quote(key), map_index=index)
            found[task_id if index < 0 else f"{task_id}[{index}]"].setdefault("xcom", {})[key] = value
    return {"state": run.state, "tasks": found}


@pytest.mark.parametrize(
    ("name", "dialect"), [(name, int(each)) for name, case in CASES.items() for each in case["expect"]]
)
def test_as_in_airflow(server, name, dialect):
    case, api = CASES[name], dialect - 1
    project = server.project(dialect).deploy(files_in(ROOT / "tests/recorded" / name))
    for companion in case.get("companions", ()):
        project.unpause(companion)
    run = project.trigger(name, dag_run_id="conformance_0", logical_date="2024-03-15T06:30:00Z", conf=case.get("conf"))
    seen = outcome(run, case, api)
    for step in case.get("steps", ()):
        if "clear" in step:
            project.clear(name, dag_run_id=run.run_id, **step["clear"])
        elif "mark" in step:
            run.mark(step["mark"], step["state"])
        else:
            project.call("POST", f"{run.path}/clear", {"dry_run": False})
        seen.setdefault("steps", []).append(outcome(run, case, api))
    for companion, count in case.get("companions", {}).items():
        until(lambda: len(project.runs(companion)) >= count)  # noqa: B023
        seen.setdefault("companions", {})[companion] = [
            {"run_type": row["run_type"], "conf": row["conf"]}
            | outcome(Run(project, companion, row["dag_run_id"]), case, api)
            for row in project.runs(companion)
        ]
    assert seen == case["expect"][str(dialect)]
