"""A reply that goes on until a run has ended."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from django.db import connection
from django.http import StreamingHttpResponse
from django_scopes import scope
from rest_framework import serializers
from rest_framework.request import Request

from apps.airflow_api.base import AirflowView, Json
from apps.airflow_api.filters import parse
from apps.airflow_api.logs import ErrorsAreJson
from apps.airflow_api.xcoms import readable
from apps.runs.models import ACTIVE_RUN_STATES, DagRun, XCom
from apps.runs.selectors import run_get
from apps.runs.xcoms import RETURN_KEY, text_of
from dagyard.errors import InvalidError, ThrottledError

# Each holds one of the web process's eight threads, and errands may hold four.
_MOST, _MOST_OF_AN_ORGANIZATION = 3, 2
_LONGEST_SECONDS = 600
_LEAST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0  # Only a write shows that the client has gone.
_lock = threading.Lock()
_waiting: list[int] = []


@contextmanager
def _place(organization_pk: int) -> Iterator[None]:
    with _lock:
        if len(_waiting) >= _MOST or _waiting.count(organization_pk) >= _MOST_OF_AN_ORGANIZATION:
            raise ThrottledError("Too many requests are waiting for runs. Poll the run, or try again in a moment.", 5)
        _waiting.append(organization_pk)
    try:
        yield
    finally:
        with _lock:
            _waiting.remove(organization_pk)


def _results(run: DagRun, task_ids: list[str]) -> Json:
    found: dict[str, Any] = {}
    xcoms = XCom.objects.filter(instance__run=run, instance__task_id__in=task_ids, key=RETURN_KEY)
    for xcom in xcoms.select_related("instance").order_by("instance__map_index"):
        if xcom.instance.map_index < 0:
            found[xcom.instance.task_id] = readable(text_of(xcom))
        else:
            found.setdefault(xcom.instance.task_id, []).append(readable(text_of(xcom)))
    return found


class Wait(AirflowView):
    parameters = ("interval", "result")
    content_negotiation_class = ErrorsAreJson

    def _look(self, run: DagRun) -> Json:
        with scope(project=self.project):
            state = DagRun.objects.filter(pk=run.pk).values_list("state", flat=True).first()
            results = None if state in ACTIVE_RUN_STATES else _results(run, self.query.getlist("result"))
        connection.close()
        return {"state": state} | ({"results": results} if results else {})

    def _lines(self, run: DagRun, pause: float) -> Generator[str]:
        with _place(self.organization.pk) if run.is_active else nullcontext():
            yield ""
            limit = time.monotonic() + _LONGEST_SECONDS * run.is_active
            while (line := self._look(run))["state"] in ACTIVE_RUN_STATES and time.monotonic() < limit:
                yield f"{json.dumps(line)}\n"
                time.sleep(pause)
        yield f"{json.dumps(line)}\n"

    def get(self, request: Request, dag_id: str, run_id: str) -> StreamingHttpResponse:
        if not (interval := parse(serializers.FloatField(), "interval", self.query.get("interval", ""))) > 0:
            raise InvalidError("interval must be more than 0 seconds.")
        lines = self._lines(run_get(self.project, dag_id, run_id), min(max(interval, _LEAST_PAUSE), _LONGEST_PAUSE))
        next(lines)  # It takes its place, or is refused, before the reply begins.
        return StreamingHttpResponse(lines, content_type="application/x-ndjson")
