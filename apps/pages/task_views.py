from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.core.files.storage import default_storage
from django.db.models.functions import Left
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import content_disposition_header

from apps.dags.selectors import version_get
from apps.pages import links, log_markup, reasons
from apps.pages.run_views import note_in
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs.logs import Log
from apps.runs.models import TaskInstance
from apps.runs.selectors import instance_get, run_get
from dagyard_core.states import FINISHED

_LOG_CHARACTERS, _LOG_LINES, _XCOM_CHARACTERS = 200_000, 5000, 3000


def _number(request: HttpRequest, name: str, default: int) -> int:
    try:
        return int(request.GET.get(name, "")[:18] or default)
    except ValueError:
        raise Http404(f"{name} is not a number.") from None


def named_instance(request: HttpRequest, project: Project, dag_id: str, run_id: str, task_id: str) -> TaskInstance:
    return instance_get(run_get(project, dag_id, run_id), task_id, _number(request, "map_index", -1))


def _log(request: HttpRequest, log: Log, *, is_live: bool) -> dict[str, Any]:
    """What a search finds, or the text up to `end`, or for a poll what has come since `position`."""
    position, words, level = (
        max(0, _number(request, "position", 0)),
        request.GET.get("q", ""),
        request.GET.get("level", ""),
    )
    if words or level:
        return {"found": log_markup.search(log.pieces(position), position, words, level), "is_search": True}
    size = log.size()
    end = max(0, min(size, _number(request, "end", size)))
    start = max(position, end - _LOG_CHARACTERS)
    text = log.read(start, end - start) if end > start else ""
    if text.count("\n") > _LOG_LINES:
        text = "\n".join(text.rsplit("\n", _LOG_LINES)[1:])
    start = max(position, end - len(text))
    follows = is_live and "end" not in request.GET
    later = min(size, end + _LOG_CHARACTERS // 8) if end < size else None
    return {
        "text": log_markup.render(text),
        "left_out": start - position,
        "start": start,
        "position": max(position, end),
        "follows": follows,
        "later": later,
    }


def _readable(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()


def _xcoms(instance: TaskInstance) -> Iterator[tuple[str, str, bool]]:
    rows = instance.xcoms.order_by("key").values_list("key", Left("value", _XCOM_CHARACTERS), "file")
    for key, text, file in rows[:100]:
        if is_whole := not file and len(text) < _XCOM_CHARACTERS:
            with suppress(ValueError, RecursionError):
                text = _readable(json.loads(text))
        yield key, text, is_whole


@project_page
def task_page(request: HttpRequest, project: Project, **names: str) -> HttpResponse:
    instance = named_instance(request, project, **names)
    if request.method == "POST":
        TaskInstance.objects.filter(pk=instance.pk).update(note=note_in(request))
        return redirect(request.get_full_path())
    run, number = instance.run, _number(request, "try", max(1, instance.try_number))
    latest = number >= instance.try_number
    if "HX-Request" in request.headers and not latest:  # Follow the task to its next try.
        return HttpResponse(headers={"HX-Redirect": f"{request.path}?map_index={instance.map_index}"})
    tries = list(instance.tries.order_by("-number").values_list("number", "state")[:30])[::-1]
    if instance.try_number > (tries[-1][0] if tries else 0):
        tries.append((instance.try_number, instance.state or "waiting"))
    record = instance.tries.filter(number=number).first()
    is_live = latest and (instance.lease is not None or (instance.state not in FINISHED and run.is_active))
    fields = record.rendered if record else instance.rendered if latest else None
    return show(
        request,
        "runs/task.html",
        "more",
        dag=run.dag,
        run=run,
        here=links.run_url(project, run.dag.dag_id, run.run_id),
        instance=instance,
        task=version_get(run.version_id).graph.tasks.get(instance.task_id),
        reason=next(reasons.of_instances(project, run, [instance])),
        number=number,
        tries=tries,
        record=record,
        attempt=instance if latest else record,
        # Any other scheme could run a script.
        links=[link for link in (instance.links or {}).items() if str(link[1]).startswith(("https://", "http://"))],
        fields=[(name, _readable(value)) for name, value in (fields or {}).items()],
        xcoms=list(_xcoms(instance)) if latest else (),
        marks=[state for state in ("success", "failed", "skipped") if state != instance.state],
        levels=log_markup.LEVELS[1:4],
        **_log(request, Log(instance, number), is_live=is_live),
    )


@project_page
def log_download(request: HttpRequest, project: Project, **names: str) -> StreamingHttpResponse:
    instance = named_instance(request, project, **names)
    number = _number(request, "try", instance.try_number)
    response = StreamingHttpResponse(Log(instance, number).pieces(), content_type="text/plain; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, f"{instance}.{number}.log") or ""
    return response


@project_page
def xcom_download(request: HttpRequest, project: Project, **names: str) -> HttpResponseBase:
    instance = named_instance(request, project, **names)
    xcom = get_object_or_404(instance.xcoms, key=request.GET.get("key", "return_value"))
    content = default_storage.open(xcom.file) if xcom.file else io.BytesIO(xcom.value.encode())
    return FileResponse(
        content, as_attachment=True, filename=f"{instance}.json", content_type="text/plain; charset=utf-8"
    )
