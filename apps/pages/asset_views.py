from __future__ import annotations

import json
from collections import defaultdict
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.db.models import OuterRef, Q, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from apps.assets.models import Asset, AssetEvent, Subscription
from apps.dags.models import Dag
from apps.pages import links
from apps.pages.drawing import Drawing, Face, box
from apps.projects.access import project_page, show
from apps.projects.models import Project
from dagyard_core.layout import Box, Edge

_DRAWN = 150


def _graph(project: Project, assets: list[Asset]) -> str:
    """Those assets, the DAGs on each side of them, and what else those DAGs read and write."""
    edges = [
        (f"dag:{dag_id}", key)
        for dag_id, keys in Dag.objects.filter(is_active=True, outlets__isnull=False).values_list("dag_id", "outlets")
        for key in keys
    ]
    edges += [
        (key, f"dag:{dag_id}")
        for key, dag_id in Subscription.objects.filter(dag__is_active=True).values_list("key", "dag__dag_id")
    ]
    same = {f"uri:{asset.uri}": f"name:{asset.name}" for asset in assets}
    edges, touching = [(same.get(start, start), same.get(end, end)) for start, end in edges], defaultdict(list)
    for edge in edges:
        touching[edge[0]].append(edge)
        touching[edge[1]].append(edge)
    keys = dict.fromkeys(same.values())
    for _ in range(2):
        keys |= dict.fromkeys(end for key in keys for edge in touching[key] for end in edge)
    faces, pages = (
        {},
        {f"name:{asset.name}": f"{project.url('assets')}/{asset.pk}" for asset in assets} if assets else {},
    )
    for key in list(keys)[:_DRAWN]:
        kind, _, name = key.partition(":")
        href = (
            links.dag_url(project, name)
            if kind == "dag"
            else pages.get(key) or f"{project.url('assets')}?{urlencode({'q': name})}"
        )
        faces[key] = Face(name, {"dag": "DAG", "alias": "alias"}.get(kind, "asset"), href, is_round=kind != "dag")
    drawn: dict[Edge, str] = {edge: "" for edge in edges if edge[0] in faces and edge[1] in faces}
    return (
        Drawing(Box("", inside=[box(key, face.title) for key, face in faces.items()]), drawn).svg(faces)
        if drawn
        else ""
    )


@project_page
def asset_list(request: HttpRequest, project: Project) -> HttpResponse:
    words, events = request.GET.get("q", "").strip(), AssetEvent.objects.filter(asset=OuterRef("pk")).order_by("-pk")
    assets = Asset.objects.filter(Q(name__icontains=words) | Q(uri__icontains=words)).order_by("name")
    page = Paginator(assets.annotate(updated_at=Subquery(events.values("created_at")[:1])), 50).get_page(
        request.GET.get("page")
    )
    return show(request, "assets/list.html", page=page, svg=_graph(project, list(page)))


@project_page
def asset_page(request: HttpRequest, project: Project, pk: int) -> HttpResponse:
    asset = get_object_or_404(Asset, pk=pk)
    page = Paginator(asset.events.select_related("source__run__dag").order_by("-pk"), 50).get_page(
        request.GET.get("page")
    )
    rows = [(event, json.dumps(event.extra)[:300] if event.extra else "") for event in page]
    return show(request, "assets/detail.html", asset=asset, page=page, rows=rows, svg=_graph(project, [asset]))
