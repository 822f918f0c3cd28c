from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from dagyard_core.layout import Box, arrange

homes = st.lists(st.sampled_from(["", "", "a", "b", "ac"]), min_size=1, max_size=12)
pairs = st.sets(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=25)


def placed(homes, pairs):
    groups = {"": Box("")}
    for number, home in enumerate(homes):
        for name in (home[:length] for length in range(1, len(home) + 1) if home[:length] not in groups):
            groups[name[:-1]].inside.append(groups.setdefault(name, Box(name, 50, 40)))
        groups[home].inside.append(Box(str(number), 40 + number * 9, 40))
    edges = [(str(a), str(b)) for a, b in sorted(pairs) if a < b < len(homes)]
    return groups, edges, arrange(groups[""], edges, {})


@given(homes, pairs)
def test_boxes_stay_apart_and_inside_their_groups(homes, pairs):
    groups, edges, routes = placed(homes, pairs)
    assert list(routes) == edges
    for group in groups.values():
        for each in group.inside:
            assert group.x < each.x < each.x + each.width < group.x + group.width
            assert group.y < each.y < each.y + each.height < group.y + group.height
        for a, b in combinations(group.inside, 2):
            assert a.x + a.width < b.x or b.x + b.width < a.x or a.y + a.height < b.y or b.y + b.height < a.y


@given(pairs)
def test_with_no_groups_every_edge_runs_to_the_right(pairs):
    for points in placed([""] * 12, pairs)[2].values():
        assert [x for x, _ in points] == sorted(x for x, _ in points)
