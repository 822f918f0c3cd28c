"""Durations as SVG."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from datetime import datetime
from html import escape
from typing import Any, NamedTuple

from django.utils import timezone
from django.utils.safestring import SafeString

from apps.pages.states import look
from apps.runs.models import DagRun
from dagyard.templatetags import duration


class Trend(NamedTuple):
    svg: SafeString
    last: float
    median: float
    most: float


def seconds_of(thing: Any) -> float:
    return max(0, ((thing.ended_at or timezone.now()) - thing.started_at).total_seconds()) if thing.started_at else 0


def run_bars(runs: Sequence[DagRun]) -> SafeString:
    """Above the grid's columns."""
    most, bars = max([*map(seconds_of, runs), 1e-6]), []
    for run in runs:
        height = max(2, 44 * seconds_of(run) / most)
        bar = f'<rect x="6" y="{44 - height:.0f}" width="12" height="{height:.0f}" rx="2"/>'
        bars.append(
            f'<svg class="bar state-{look(run.state)[0]}" width="24" height="44" aria-hidden="true">{bar}</svg>'
        )
    return SafeString("".join(bars))


def durations(runs: Sequence[DagRun], urls: Sequence[str]) -> Trend | None:
    if not (seconds := list(map(seconds_of, runs))):
        return None
    most, median, step, bars = max(*seconds, 1e-6), statistics.median(seconds), 100 / max(len(runs), 20), []
    for place, (run, url, took) in enumerate(zip(runs, urls, seconds, strict=True)):
        (colour, sign, words), height = look(run.state), max(1, 170 * took / most)
        bars.append(
            f'<a href="{url}" class="bar state-{colour}"><title>{escape(run.run_id)}: {words}, {duration(took)}</title>'
            f'<rect x="{place * step:.2f}%" y="{190 - height:.0f}" '
            f'width="{step * 0.8:.2f}%" height="{height:.0f}" rx="2"/>'
            f'<text x="{(place + 0.4) * step:.2f}%" y="{184 - height:.0f}">{sign * (run.state != "success")}</text></a>'
        )
    level = f"{190 - 170 * median / most:.0f}"
    line = f'<line x1="0" x2="100%" y1="{level}" y2="{level}"/>'
    svg = f'<svg class="chart" width="100%" height="194">{"".join(bars)}{line}</svg>'
    return Trend(SafeString(svg), seconds[-1], median, most)


def trend(seconds: Sequence[float | None]) -> Trend | None:
    if not (known := {place: each for place, each in enumerate(seconds) if each is not None}):
        return None
    values = list(known.values())
    most, step = max(*values, 1e-6), 196 / max(len(seconds) - 1, 1)
    points = [f"{2 + place * step:.0f},{26 - 24 * each / most:.0f}" for place, each in known.items()]
    line = f'<polyline points="{points[0]} {" ".join(points)}"/>'
    svg = f'<svg class="trend" viewBox="0 0 200 28" aria-hidden="true">{line}</svg>'
    return Trend(SafeString(svg), values[-1], statistics.median(values), most)


def stretch(thing: Any, start: datetime, seconds: float) -> str:
    """One try on a run's timeline."""
    left = min(99.5, max(0, 100 * (thing.started_at - start).total_seconds() / seconds))
    width, (colour, _, words) = max(0.5, 100 * seconds_of(thing) / seconds), look(thing.state)
    title = f"<title>{words}, {duration(seconds_of(thing))}</title>"
    return (
        f'<rect class="bar state-{colour}" x="{left:.2f}%" y="3" width="{width:.2f}%" height="14" rx="2">{title}</rect>'
    )
