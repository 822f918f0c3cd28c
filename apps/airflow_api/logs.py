from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from django.http import Http404, StreamingHttpResponse
from django.http.response import HttpResponseBase
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView
from apps.runs.logs import Log
from dagyard_core.limits import MB

IN_A_REPLY = 4 * MB


class ErrorsAreJson(DefaultContentNegotiation):
    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


def _events(pieces: Iterator[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        *lines, rest = (rest + piece).split("\n")
        if len(rest) > IN_A_REPLY:
            lines, rest = [*lines, rest], ""
        yield "".join(json.dumps({"event": line}) + "\n" for line in lines)
    if rest:
        yield json.dumps({"event": rest}) + "\n"


class TaskLog(AirflowView):
    """Text and NDJSON stream the whole log. JSON gives a part, and a token with which to ask for what follows."""

    parameters = ("map_index", "full_content", "token")
    content_negotiation_class = ErrorsAreJson

    def get(self, request: Request, dag_id: str, run_id: str, task_id: str, try_number: int) -> HttpResponseBase:
        instance = self.instance_at(dag_id, run_id, task_id)
        if not 0 < try_number <= instance.try_number:
            raise Http404(f"The task {instance} has had {instance.try_number} tries, so there is no try {try_number}.")
        log, start = Log(instance, try_number), self.number("token", 0)
        offered = (
            ["text/plain", "application/json"]
            if self.v1
            else ["application/json", "application/x-ndjson", "text/plain"]
        )
        match request.get_preferred_type(offered):
            case "text/plain":
                return StreamingHttpResponse(log.pieces(start), content_type="text/plain; charset=utf-8")
            case "application/x-ndjson":
                return StreamingHttpResponse(_events(log.pieces(start)), content_type="application/x-ndjson")
        text = log.read(start, IN_A_REPLY)
        if is_cut := len(text) == IN_A_REPLY:
            text = text[: text.rfind("\n") + 1] or text
        is_open = try_number == instance.try_number and (instance.lease is not None or instance.try_is_open)
        token = str(start + len(text)) if is_cut or is_open or self.v1 else None
        lines = text.removesuffix("\n").split("\n") if text else []
        return Response(
            {"content": text if self.v1 else [{"event": line} for line in lines], "continuation_token": token}
        )
