"""Placing a graph from left to right. A box may hold a graph of its own, as an open task group does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

_BETWEEN_COLUMNS, _BETWEEN_ROWS, _PADDING, HEADER = 56, 14, 14, 34
_MOST_BENDS = 5000  # Past so many, long edges are not led around the boxes in their way.
Point = tuple[float, float]
Edge = tuple[str, str]


@dataclass(eq=False)
class Box:
    key: str
    width: float = 0
    height: float = 0
    inside: list[Box] = field(default_factory=list)
    x: float = 0
    y: float = 0
    is_bend: bool = False  # It only keeps room for an edge that passes its column.


def arrange(root: Box, edges: Iterable[Edge], room: Mapping[Edge, float]) -> dict[Edge, list[Point]]:
    """Sets each box's place, and the size of those that hold others. `room` is the width of edges' labels.

    Returns each edge's points. From an even one to the next it curves, and from an odd one it runs level.
    """
    paths: dict[str, list[Box]] = {}
    _trace(root, [], paths)
    between: dict[Box, dict[tuple[Box, Box], float]] = defaultdict(dict)
    lifted = {}
    for edge in edges:  # To the two siblings that its ends are in.
        start, end = paths[edge[0]], paths[edge[1]]
        if depth := next((place for place, (a, b) in enumerate(zip(start, end, strict=False)) if a is not b), 0):
            pair = lifted[edge] = start[depth], end[depth]
            between[start[depth - 1]][pair] = max(between[start[depth - 1]].get(pair, 0), room.get(edge, 0))
    bends: dict[tuple[Box, Box], list[Box]] = {}
    _fill(root, between, bends, top=_PADDING)
    _shift(root)
    routes = {}
    for edge, pair in lifted.items():
        start_box, end_box = paths[edge[0]][-1], paths[edge[1]][-1]
        through = [point for bend in bends.get(pair, ()) for point in ((bend.x, bend.y), (bend.x + bend.width, bend.y))]
        first = start_box.x + start_box.width, start_box.y + start_box.height / 2
        routes[edge] = [first, *through, (end_box.x, end_box.y + end_box.height / 2)]
    return routes


def _trace(box: Box, above: list[Box], paths: dict[str, list[Box]]) -> None:
    paths[box.key] = path = [*above, box]
    for each in box.inside:
        _trace(each, path, paths)


def _shift(box: Box) -> None:
    for each in box.inside:
        each.x, each.y = each.x + box.x, each.y + box.y
        _shift(each)
    box.inside = [each for each in box.inside if not each.is_bend]


def _ranks(boxes: Sequence[Box], pairs: Iterable[tuple[Box, Box]]) -> dict[Box, int]:
    """Groups can depend on each other both ways though their tasks do not. One edge of such a ring runs backwards."""
    children, waiting, ranks = defaultdict(list), dict.fromkeys(boxes, 0), dict.fromkeys(boxes, 0)
    for parent, child in pairs:
        children[parent].append(child)
        waiting[child] += 1
    ready, order = [box for box in boxes if not waiting[box]], []
    while waiting:
        order.append(box := ready.pop() if ready else next(iter(waiting)))
        del waiting[box]
        for child in filter(waiting.__contains__, children[box]):
            ranks[child], waiting[child] = max(ranks[child], ranks[box] + 1), waiting[child] - 1
            ready += [child] * (not waiting[child])
    for box in reversed(order):  # One that starts a branch stands beside what it feeds, not at the far left.
        if not ranks[box] and children[box]:
            ranks[box] = max(0, min(ranks[child] for child in children[box]) - 1)
    return ranks


def _fill(
    box: Box,
    between: Mapping[Box, Mapping[tuple[Box, Box], float]],
    bends: dict[tuple[Box, Box], list[Box]],
    top: float,
) -> None:
    for each in box.inside:
        if each.inside:
            _fill(each, between, bends, HEADER)
    pairs = between.get(box, {})
    ranks = _ranks(box.inside, pairs)
    columns: list[list[Box]] = [[] for _ in range(max(ranks.values(), default=0) + 1)]
    for each in box.inside:
        columns[ranks[each]].append(each)
    before, after, gaps = defaultdict(list), defaultdict(list), [0.0] * len(columns)
    may_bend = sum(ranks[end] - ranks[start] - 1 for start, end in pairs) < _MOST_BENDS
    for (start, end), label in pairs.items():
        passed = columns[ranks[start] + 1 : ranks[end]] if may_bend else []
        bends[start, end], gaps[ranks[start]] = [Box("", is_bend=True) for _ in passed], max(gaps[ranks[start]], label)
        for column, bend in zip(passed, bends[start, end], strict=True):
            column.append(bend)
        for left, right in pairwise([start, *bends[start, end], end]):
            after[left].append(right)
            before[right].append(left)
    for sweep, neighbours in ((columns, before), (columns[::-1], after), (columns, before)):
        for column in sweep:
            _settle(column, neighbours)
    box.inside, left_edge = [each for column in columns for each in column], float(_PADDING)
    highest = min((each.y for each in box.inside), default=0)
    for column, gap in zip(columns, gaps, strict=True):
        width = max((each.width for each in column), default=0)
        for each in column:
            each.x, each.y, each.width = left_edge, each.y - highest + top, each.width if each.inside else width
        left_edge += width + _BETWEEN_COLUMNS + gap
    box.width = max(box.width, left_edge - _BETWEEN_COLUMNS + _PADDING)
    box.height = max((each.y + each.height for each in box.inside), default=0) + _PADDING


def _settle(column: list[Box], neighbours: Mapping[Box, list[Box]]) -> None:
    """Each goes as near to the middle of its neighbours as the others leave room for."""

    def middle(box: Box) -> float:
        others = neighbours.get(box) or [box]
        return sum(each.y + each.height / 2 for each in others) / len(others)

    wishes = {box: middle(box) for box in column}
    column.sort(key=wishes.__getitem__)
    offsets, blocks, offset = [], [], 0.0  # A block is boxes that touch: the sum of their wishes, and their count.
    for box in column:
        offsets.append(offset)
        blocks.append([wishes[box] - box.height / 2 - offset, 1])
        while len(blocks) > 1 and blocks[-2][0] / blocks[-2][1] > blocks[-1][0] / blocks[-1][1]:
            blocks[-2:] = [[blocks[-2][0] + blocks[-1][0], blocks[-2][1] + blocks[-1][1]]]
        offset += box.height + _BETWEEN_ROWS
    bases = (total / count for total, count in blocks for _ in range(int(count)))
    for box, base, offset in zip(column, bases, offsets, strict=True):
        box.y = base + offset
