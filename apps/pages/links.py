"""Addresses of a project's pages, made without Django's resolver, since one page can have thousands."""

from __future__ import annotations

from urllib.parse import quote

from apps.projects.models import Project


def _part(name: str) -> str:
    return quote(name, safe=":+")


def dag_url(project: Project, dag_id: str) -> str:
    return f"/p/{project.organization.slug}/{project.slug}/dags/{_part(dag_id)}"


def run_url(project: Project, dag_id: str, run_id: str) -> str:
    return f"{dag_url(project, dag_id)}/runs/{_part(run_id)}"


def task_url(of_run: str, task_id: str, map_index: int = -1) -> str:
    return f"{of_run}/tasks/{_part(task_id)}" + f"?map_index={map_index}" * (map_index >= 0)


def instances_url(of_run: str, task_id: str) -> str:
    return f"{of_run}?task={quote(task_id)}"
