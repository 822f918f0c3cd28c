"""Reads DAGs' newest runs from another Airflow's REST API: v2 of Airflow 3, or v1 of Airflow 2."""

from __future__ import annotations

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from urllib3 import Retry

from dagyard_core.history import History, OldDag, OldRun, OldTask
from dagyard_runner import chore
from dagyard_runner.text import printable

Json = dict[str, Any]
_SEARCHED_RUNS = 10_000  # For the last scheduled one, among those triggered since.
_ENDED = ("success", "failed")


class ReadError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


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

    def pause(self, dag_id: str, paused: bool) -> None:
        self.call("PATCH", f"/dags/{dag_id}", params={"update_mask": "is_paused"}, json={"is_paused": paused})


def _moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None


def _storable(conf: Any) -> Json:
    """One that is not plain JSON is left behind, which is better than leaving its DAG."""
    with suppress(ValueError):
        if isinstance(conf, dict) and json.dumps(conf, allow_nan=False, ensure_ascii=False).encode():
            return conf
    return {}


def _task(task: Json) -> OldTask:
    numbers = (
        int(task.get("map_index", -1)),
        task["state"] and printable(task["state"]),
        int(task.get("try_number") or 0),
    )
    return OldTask(
        task["task_id"],
        *numbers,
        printable(task.get("operator") or ""),
        _moment(task.get("start_date")),
        _moment(task.get("end_date")),
    )


def _run(airflow: _Airflow, dag_id: str, run: Json) -> OldRun:
    date = _moment(run.get("execution_date") or run.get("logical_date"))
    start, end = (_moment(run.get(f"data_interval_{edge}")) or date for edge in ("start", "end"))
    if not (run_after := _moment(run.get("run_after")) or end):
        raise ValueError("a run has no date")
    tasks = airflow.rows(f"/dags/{dag_id}/dagRuns/{quote(run['dag_run_id'], safe='')}/taskInstances", "task_instances")
    return OldRun(
        run_id=printable(run["dag_run_id"]),
        run_type=printable(run.get("run_type") or run["dag_run_id"].partition("__")[0][:30]),
        state=run["state"],
        run_after=run_after,
        logical_date=date,
        data_interval_start=start,
        data_interval_end=end,
        start_date=_moment(run.get("start_date")),
        end_date=_moment(run.get("end_date")),
        conf=_storable(run.get("conf")),
        note=printable(str(run["note"])) if run.get("note") else None,
        tasks=list(map(_task, tasks)),
    )


def _refuse_if_running(airflow: _Airflow, dag_id: str) -> None:
    if running := next(airflow.runs(dag_id, state=["queued", "running"]), None):
        raise ReadError(f"Its run {running['dag_run_id']} has not ended there. Import again when it has.")


def _history(airflow: _Airflow, dag_id: str, count: int, has_schedule: bool) -> OldDag:
    _refuse_if_running(airflow, dag_id)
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
    return OldDag(runs=runs, last_scheduled=printable(last["dag_run_id"]) if last else None)


def _problem(error: Exception) -> OldDag:
    return OldDag(
        problem=printable(
            str(error) if isinstance(error, ReadError) else f"Airflow's answer was not understood ({error!r}).", 500
        )
    )


def _take_over(airflow: _Airflow, dag_id: str, count: int, has_schedule: bool) -> OldDag:
    """It is paused before it is read, so that no run can begin there after we have looked."""
    try:
        _refuse_if_running(airflow, dag_id)
        airflow.pause(dag_id, True)
        return _history(airflow, dag_id, count, has_schedule)
    except Exception as error:
        try:
            airflow.pause(dag_id, False)
        except ReadError:
            raise ReadError(f"{error} It may now be paused there. Import again, or unpause it.") from None
        return replace(_problem(error), may_be_paused=False)


def _flag(airflow: _Airflow, dag_id: str) -> OldDag:
    try:
        return OldDag(is_paused=bool(airflow.call("GET", f"/dags/{dag_id}")["is_paused"]))
    except ReadError as error:
        if error.status == 404:
            raise ReadError("That Airflow has no such DAG.") from None
        raise


def read(*, dags: dict[str, bool], count: int, take_over: list[str], url: str, **credentials: str) -> History:
    """`dags` says of each whether it has a schedule. With a `count` of 0, only their flags are read."""

    def one(dag_id: str) -> OldDag:
        try:
            if not count:
                return _flag(airflow, dag_id)
            return (_take_over if dag_id in take_over else _history)(airflow, dag_id, count, dags[dag_id])
        except Exception as error:  # One DAG's odd data must not stop the others.
            return _problem(error)

    try:
        airflow = _Airflow(url, **credentials)
    except (ReadError, KeyError, TypeError, ValueError) as error:
        return History(
            failure=printable(str(error) if isinstance(error, ReadError) else f"{url} is not Airflow's API.", 1000)
        )
    with ThreadPoolExecutor(4) as pool:
        return History(dict(zip(dags, pool.map(one, dags), strict=True)))


if __name__ == "__main__":
    chore.serve(read)
