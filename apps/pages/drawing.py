"""A graph as SVG. Its nodes are links, so it needs no script."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from itertools import pairwise
from typing import NamedTuple

from django.utils.safestring import SafeString

from apps.pages.states import look
from dagyard_core.layout import HEADER, Box, Edge, Point, arrange

_CHARACTER, _LONGEST = 7.6, 44


class Face(NamedTuple):
    title: str
    subtitle: str
    href: str
    state: str | None = None  # None where there is no run.
    is_round: bool = False


def box(key: str, *texts: str) -> Box:
    return Box(key, 44 + _CHARACTER * max(12, *(min(len(text), _LONGEST) for text in texts)), 46)


def _short(text: str) -> str:
    return escape(text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2 - 1]}…{text[-_LONGEST // 2 :]}")


def _path(points: list[Point]) -> str:
    steps = [f"M{points[0][0]:.0f} {points[0][1]:.0f}"]
    for place, ((x0, y0), (x1, y1)) in enumerate(pairwise(points)):
        reach = max(abs(x1 - x0) / 2, 24)
        curve = f"C{x0 + reach:.0f} {y0:.0f} {x1 - reach:.0f} {y1:.0f} {x1:.0f} {y1:.0f}"
        steps.append(f"H{x1:.0f}" if place % 2 else curve)
    return "".join(steps)


class Drawing:
    """All of it that stays the same while a run goes on."""

    def __init__(self, root: Box, edges: Mapping[Edge, str]) -> None:
        """`edges` gives each one's label."""
        routes = arrange(root, edges, {edge: _CHARACTER * len(_short(label)) for edge, label in edges.items() if label})
        self.root, self.boxes = root, list(root.inside)
        for each in self.boxes:  # Outer ones first, so that they lie behind.
            self.boxes += each.inside
        heads = "".join(f"M{x:.0f} {y:.0f}l-7 -4v8z" for x, y in {points[-1] for points in routes.values()})
        lines = list(map(_path, sorted(routes.values())))  # In bunches, so that a browser skips those out of view.
        bunches = ("".join(lines[start : start + 20]) for start in range(0, len(lines), 20))
        self._edges = (
            "".join(f'<path class="edge" d="{each}"/>' for each in bunches) + f'<path class="head" d="{heads}"/>'
        )
        for edge, ((x0, y0), (x1, y1), *_) in routes.items():
            if label := edges[edge]:  # On the outer side of its curve, away from those that start beside it.
                y = (y0 + y1) / 2 + (14 if y1 > y0 else -6)
                self._edges += f'<text class="label" x="{(x0 + x1) / 2:.0f}" y="{y:.0f}">{_short(label)}</text>'

    def svg(self, faces: Mapping[str, Face]) -> SafeString:
        frames, nodes = [], []
        for each in self.boxes:
            title, subtitle, href, state, is_round = faces[each.key]
            colour, sign, words = look(state) if state else ("none", "", "")
            name, size = escape(", ".join(filter(None, (title, subtitle, words)))), f'width="{each.width:.0f}"'
            link = f'<a href="{escape(href)}" transform="translate({each.x:.0f} {each.y:.0f})" class="state-{colour}'
            text = f'<title>{name}</title><text x="12" y="20" class="name">{_short(title)}</text>'
            if each.inside:
                frames.append(
                    f'<rect class="frame" x="{each.x:.0f}" y="{each.y:.0f}" {size} height="{each.height:.0f}" rx="8"/>'
                )
                nodes.append(f'{link} opened"><rect {size} height="{HEADER - 6}"/>{text}</a>')
            else:
                text += f'<text x="12" y="37">{_short(subtitle)}</text>'
                text += f'<text x="{each.width - 22:.0f}" y="28" class="name">{sign}</text>' * bool(sign)
                nodes.append(f'{link}"><rect {size} height="46" rx="{18 if is_round else 6}"/>{text}</a>')
        width, height = round(self.root.width), round(self.root.height)
        start = f'<svg class="graph" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
        return SafeString("".join([start, *frames, self._edges, *nodes, "</svg>"]))
