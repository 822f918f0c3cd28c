"""Reads DAGs' newest runs from another Airflow's REST API: v2 of Airflow 3, or v1 of Airflow 2."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from urllib3 import Retry

from dagyard_runner import chore
from dagyard_runner.text import printable

Json = dict[str, Any]
_SEARCHED_RUNS = 10_000  # For the last scheduled one, among those triggered since.
_ENDED = ("success", "failed")


class ReadError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class _Reply:
    """The fields of `dagyard_core.history.History`, which the host checks."""

    dags: dict[str, Json] = field(default_factory=dict)
    failure: str = ""


class _Airflow:
    def __init__(self, url: str, user: str, password: str, token: str) -> None:
        self._url, self._session = url, requests.Session()
        self._session.mount(
            url, HTTPAdapter(max_retries=Retry(3, connect=0, backoff_factor=1, status_forcelist=(429, 502, 503, 504)))
        )
        if token:
            self._session.headers["Authorization"] = f"Bearer {token}"
        try:
            self.is_v2 = "version" in self.call("GET", "/api/v2/version")
        except ReadError as error:
            if not error.status:
                raise
            self.is_v2 = False
        if self.is_v2 and user:
            token = self.call("POST", "/auth/token", json={"username": user, "password": password})["access_token"]
            self._session.headers["Authorization"] = f"Bearer {token}"
        elif user:
            self._session.auth = HTTPBasicAuth(user.encode(), password.encode())
        self._url += "/api/v2" if self.is_v2 else "/api/v1"
        self.call("GET", "/dags", params={"limit": 1})

    def call(self, method: str, path: str, **options: Any) -> Json:
        try:
            response = self._session.request(
                method, self._url + path, timeout=(15, 120), allow_redirects=False, **options
            )
        except requests.RequestException as error:
            raise ReadError(f"{self._url} cannot be reached: {error}") from None
        if response.status_code in (401, 403):
            hint = " Airflow 2 takes a password only with basic_auth among its auth_backends." * (
                "/api/v1" in self._url
            )
            raise ReadError(f"Airflow refused the credentials for {method} {path}.{hint}", response.status_code)
        if response.status_code >= 300 or "json" not in response.headers.get("Content-Type", ""):
            raise ReadError(
                f"{self._url}{path} answered {response.status_code}, and not as Airflow's API does.",
                response.status_code,
            )
        return dict(response.json())

    def rows(self, path: str, name: str, **query: Any) -> Iterator[Json]:
        offset = 0
        while rows := (page := self.call("GET", path, params={"limit": 100, "offset": offset, **query}))[name]:
            yield from rows
            if (offset := offset + len(rows)) >= (page.get("total_entries") or float("inf")):
                return

    def runs(self, dag_id: str, **query: Any) -> Iterator[Json]:
        return self.rows(
            f"/dags/{dag_id}/dagRuns", "dag_runs", order_by="-run_after" if self.is_v2 else "-execution_date", **query
        )

    def unfinished(self, dag_id: str) -> Json | None:
        return next(self.runs(dag_id, state=["queued", "running"]), None)

    def pause(self, dag_id: str, paused: bool) -> None:
        self.call("PATCH", f"/dags/{dag_id}", params={"update_mask": "is_paused"}, json={"is_paused": paused})


def _run(airflow: _Airflow, dag_id: str, run: Json) -> Json:
    path, date = (
        f"/dags/{dag_id}/dagRuns/{quote(run['dag_run_id'], safe='')}/taskInstances",
        run.get("execution_date") or run.get("logical_date"),
    )
    start, end = run.get("data_interval_start") or date, run.get("data_interval_end") or date
    return {
        **{name: run.get(name) for name in ("state", "start_date", "end_date", "note")},
        "run_id": run["dag_run_id"],
        "run_type": run.get("run_type") or run["dag_run_id"].partition("__")[0][:30],
        "run_after": run.get("run_after") or end,
        "logical_date": date,
        "data_interval_start": start,
        "data_interval_end": end,
        "conf": run.get("conf") or {},
        "tasks": [
            {name: task.get(name) for name in ("task_id", "state", "start_date", "end_date")}
            | {
                "map_index": task.get("map_index", -1),
                "try_number": task.get("try_number") or 0,
                "operator": task.get("operator") or "",
            }
            for task in airflow.rows(path, "task_instances")
        ],
    }


def _history(airflow: _Airflow, dag_id: str, count: int, has_schedule: bool) -> Json:
    if running := airflow.unfinished(dag_id):
        raise ReadError(f"Its run {running['dag_run_id']} has not ended there. Import again when it has.")
    wanted = list(islice(airflow.runs(dag_id), count)) + list(islice(airflow.runs(dag_id, state="success"), 1))
    last = None
    if has_schedule:  # Airflow 2 also goes on from a backfill's run.
        kinds, query = (("scheduled",), {"run_type": "scheduled"}) if airflow.is_v2 else (("scheduled", "backfill"), {})
        found = islice(airflow.runs(dag_id, **query), _SEARCHED_RUNS)
        if last := next(
            (run for run in found if run["dag_run_id"].startswith(kinds) or run.get("run_type") in kinds), None
        ):
            wanted.append(last)
    if any(run["state"] not in _ENDED for run in wanted):
        raise ReadError("A run began there just now. Import again when it has ended.")
    runs = [_run(airflow, dag_id, run) for run in {run["dag_run_id"]: run for run in wanted}.values()]
    return {"runs": runs, "last_scheduled": last and last["dag_run_id"]}


def _dag(airflow: _Airflow, dag_id: str, count: int, has_schedule: bool, take_over: bool) -> Json:
    try:
        is_paused = bool(airflow.call("GET", f"/dags/{dag_id}")["is_paused"])
        # Paused first, so that no run can begin there after we have looked.
        if pauses := take_over and not is_paused and not airflow.unfinished(dag_id):
            airflow.pause(dag_id, True)
        try:
            history = _history(airflow, dag_id, count, has_schedule)
        except Exception:
            if pauses:
                airflow.pause(dag_id, False)
            raise
        if take_over and not (is_paused or pauses):
            raise ReadError("A run was ending there just now. Import again.")
    except ReadError as error:
        return {"problem": "That Airflow has no such DAG." if error.status == 404 else printable(str(error), 500)}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        return {"problem": printable(f"Airflow's answer was not understood ({error!r}).", 500)}
    return history | {"is_paused": is_paused}


def read(*, dags: dict[str, bool], count: int, take_over: bool, url: str, **credentials: str) -> _Reply:
    """`dags` says of each whether it has a schedule."""
    try:
        airflow = _Airflow(url, **credentials)
    except (ReadError, KeyError, TypeError, ValueError) as error:
        return _Reply(
            failure=printable(str(error) if isinstance(error, ReadError) else f"{url} is not Airflow's API.", 1000)
        )
    with ThreadPoolExecutor(4) as pool:
        return _Reply(
            dict(zip(dags, pool.map(lambda each: _dag(airflow, each, count, dags[each], take_over), dags), strict=True))
        )


if __name__ == "__main__":
    chore.serve(read)
