from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import NamedTuple

from django.urls import resolve, reverse

_OF_A_PROJECT = {
    "Home": {"": "home"},
    "DAGs": {"": "dags"},
    "Runs": {"Runs": "runs", "Tasks": "tasks", "Search logs": "log_search"},
    "Assets": {"": "assets"},
    "Alerts": {"Rules and messages": "alerts", "SLA misses": "sla_misses"},
    "Code": {
        "Deployments": "deployments", "Files": "files", "Import errors": "errors", "Git": "git", "Previews": "previews",
    },
    "Secrets": {"Connections": "connections", "Variables": "variables", "Secret files": "secret_files"},
    "Disk": {"": "disk"},
    "Settings": {
        "General": "project_settings", "Environment": "environment", "Pools": "pools", "Members": "project_members",
        "Import and export": "move",
    },
}  # fmt: skip
_OF_AN_ORGANIZATION = {
    "Members": {"": "members"}, "Usage": {"": "usage"}, "Audit log": {"": "audit"},
    "Settings": {"": "organization_settings"},
}  # fmt: skip
_NOT_IN_A_PREVIEW = ("previews", "project_members")


class Tab(NamedTuple):
    label: str
    url: str
    is_here: bool


class _Page(NamedTuple):
    section: str
    label: str
    name: str
    suffix: str
    permission: str


@functools.cache
def _pages(*, of_a_project: bool) -> list[_Page]:
    table, place = (_OF_A_PROJECT, ["o", "p"]) if of_a_project else (_OF_AN_ORGANIZATION, ["o"])
    urls = [
        (section, label, name, reverse(name, args=place)) for section in table for label, name in table[section].items()
    ]
    return [
        _Page(*names, url.removeprefix(urls[0][3]), vars(resolve(url).func)["needs"].to_read.name.lower())  # type: ignore[call-arg]
        for *names, url in urls
    ]


def tabs(root: str, path: str, can: Mapping[str, bool], *, is_preview: bool) -> tuple[list[Tab], list[Tab]]:
    """The sections that the user may open, and the pages of the one that they are in."""
    every = _pages(of_a_project=root.startswith("/p/"))
    here = max((page for page in every if path.startswith(root + page.suffix)), key=lambda page: len(page.suffix))
    pages = [page for page in every if can[page.permission] and not (is_preview and page.name in _NOT_IN_A_PREVIEW)]
    sections: dict[str, Tab] = {}
    for page in pages:
        sections.setdefault(page.section, Tab(page.section, root + page.suffix, page.section == here.section))
    near = [Tab(page.label, root + page.suffix, page is here) for page in pages if page.section == here.section]
    return list(sections.values()), near if len(near) > 1 else []
