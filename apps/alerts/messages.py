"""What there is to send, and what an alert says."""

from __future__ import annotations

import html
import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from urllib.parse import urlencode

from django.conf import settings
from django.template.loader import render_to_string

from apps.projects.models import Project
from apps.runs.logs import Log
from apps.runs.models import DagRun, TaskInstance

_LOG_LINES, _LOG_CHARACTERS = 25, 2500


@dataclass(frozen=True)
class Mail:
    to: list[str]
    subject: str
    html: str
    text: str = ""  # Empty to derive it from the HTML.
    cc: list[str] = field(default_factory=list)
    bcc: list[str] = field(default_factory=list)
    attachments: list[tuple[str, bytes]] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    sender: str = ""
    conn_id: str = ""
    remaining: list[str] = field(default_factory=list)  # If only some of its recipients have it so far.

    @property
    def plain_text(self) -> str:
        if self.text:
            return self.text
        text = re.sub(r"""(?i)<a\s[^<>]{0,500}?href=["'](https?:[^"'<>]+)["'][^<>]*>([^<]*)""", r"\2 (\1)", self.html)
        text = re.sub(r"(?i)</t[dh]>", " ", re.sub(r"(?i)<(?:br|/p|/div|/tr|/li|/h\d)\b[^<>]*>", "\n", text))
        return html.unescape(re.sub(r"(?is)<style\b[^<]*</style>|</?[a-z!][^<>]*>", "", text)).strip()


@dataclass(frozen=True)
class Alert:
    event: str
    title: str
    url: str
    project: str
    facts: dict[str, str] = field(default_factory=dict)
    error: str = ""
    log: str = ""
    dag_id: str = ""
    run_id: str = ""
    task_id: str = ""
    incident: str = ""  # The same for all alerts of one trouble.
    is_resolution: bool = False

    def as_mail(self, to: list[str]) -> Mail:
        facts = "".join(f"{name}: {value}\n" for name, value in self.facts.items())
        parts = (self.title, facts.strip(), self.error, self.log and f"The end of its log:\n{self.log}", self.url)
        body = render_to_string("alerts/mail.html", {"alert": self, "facts": list(self.facts.items())})
        return Mail(to, f"[{self.project}] {self.title}", body.strip(), "\n\n".join(filter(None, parts)) + "\n")


def clock(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"


def about_project(project: Project, event: str, title: str, path: str, error: str = "") -> Alert:
    return Alert(
        event, title, settings.BASE_URL + path, f"{project.organization.slug}/{project.slug}", error=error[:2000]
    )


def about_run(
    project: Project,
    event: str,
    title: str,
    run: DagRun,
    instance: TaskInstance | None = None,
    try_number: int = 0,
    **facts: str,
) -> Alert:
    """With an instance, it has that one's error, log and link."""
    dag_id = run.dag.dag_id
    alert = about_project(project, event, title, project.url("run", dag_id, run.run_id))
    alert = replace(alert, dag_id=dag_id, run_id=run.run_id, facts={"Run": run.run_id} | facts)
    if not instance:
        return alert
    number = try_number or instance.try_number
    lines, error = [], instance.error
    if number:
        log = Log(instance, number)
        lines = log.read(max(0, size - _LOG_CHARACTERS), _LOG_CHARACTERS).splitlines() if (size := log.size()) else []
    if try_number:  # The instance may be on its next by now.
        error = instance.tries.filter(number=number).values_list("error", flat=True).first() or error
    place = urlencode({"map_index": instance.map_index} if instance.map_index >= 0 else {})
    return replace(
        alert,
        url=settings.BASE_URL + project.url("task", dag_id, run.run_id, instance.task_id) + (place and f"?{place}"),
        facts=alert.facts | {"Task": f"{instance}, try {number}" if number else f"{instance}, not started"},
        error=error[:2000],
        log=re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(lines[-_LOG_LINES:])),
        task_id=instance.task_id,
    )
