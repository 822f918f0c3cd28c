import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagyard_core import limits
from dagyard_core.graph import Graph, reachable
from dagyard_core.progress import Instance, Progress
from dagyard_core.spec import DagSpec, Expansion, TaskSpec
from dagyard_core.states import FINISHED, RunState, TaskState
from dagyard_core.trigger_rules import TriggerRule, verdict

SUCCESS, FAILED, SKIPPED = TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED


def graph_of(*tasks):
    return Graph(DagSpec("dag", tasks))


def play(graph, outcome, *, seed=0, reload=False):
    """Run to the end against a dict that stands for the table, finishing tasks in a random order."""
    rows, order = {}, random.Random(seed)
    progress = Progress(graph, [])
    while True:
        changes = progress.advance()
        for task_id in changes.expanded:
            rows[task_id, 0] = rows.pop((task_id, -1))._replace(map_index=0)
        for key, state in changes.states.items():
            assert key not in rows or rows[key].state is None, "a decision was changed"
            rows[key] = Instance(*key, state)
        if not (ready := sorted(key for key, row in rows.items() if row.state == TaskState.SCHEDULED)):
            return {key: row.state for key, row in rows.items()}, progress.outcome()
        assert progress.outcome() is None
        key = order.choice(ready)
        rows[key] = Instance(*key, *outcome(*key))
        if reload:
            progress = Progress(graph, rows.values())
        else:
            progress.record(rows[key])


@st.composite
def graphs(draw, rules=tuple(TriggerRule), mapped=False):
    names = [f"t{number}" for number in range(draw(st.integers(1, 9)))]
    edges = {name: draw(st.sets(st.sampled_from(names[at + 1 :] or [""]))) - {""} for at, name in enumerate(names)}
    tasks = []
    for name in names:
        sizes = [None]
        if mapped:
            sizes += [Expansion("count", count=count) for count in (0, 2)]
            sizes += [Expansion("result", task_id=parent) for parent in names if name in edges[parent]]
        options = {"trigger_rule": draw(st.sampled_from(rules)), "expansion": draw(st.sampled_from(sizes))}
        tasks.append(TaskSpec(name, downstream=tuple(sorted(edges[name])), instant=draw(st.booleans()), **options))
    return graph_of(*tasks)


def outcomes(seed, choices=(SUCCESS, SUCCESS, SUCCESS, FAILED, SKIPPED)):
    def outcome(task_id, index):
        dice = random.Random(f"{seed}{task_id}{index}")
        return dice.choice(choices), dice.choice([None, -1, 0, 1, 3])

    return outcome


@settings(max_examples=300)
@given(graphs(mapped=True), st.integers(), st.booleans())
def test_every_run_ends_with_every_instance_finished(graph, seed, reload):
    states, outcome = play(graph, outcomes(seed), seed=seed, reload=reload)
    assert set(states.values()) <= FINISHED
    assert {task_id for task_id, _ in states} == set(graph.tasks)
    failed = any(
        state in (FAILED, TaskState.UPSTREAM_FAILED) for key, state in states.items() if key[0] in graph.leaves
    )
    assert outcome == (RunState.FAILED if failed else RunState.SUCCESS)


# all_success takes the first of a skip and a failure that it sees, so that is left out here and covered below.
@settings(max_examples=300)
@given(graphs(rules=[rule for rule in TriggerRule if rule != "all_success"]), st.integers(), st.integers())
def test_the_result_does_not_depend_on_the_order_of_finishing(graph, seed, order):
    outcome, expected = outcomes(seed), {}
    for name in graph.order:
        task = graph.tasks[name]
        state = verdict(task.trigger_rule, {expected[parent, -1] for parent in graph.parents[name]})
        expected[name, -1] = (
            state if state != TaskState.SCHEDULED else SUCCESS if task.instant else outcome(name, -1)[0]
        )
    assert play(graph, outcome, seed=order)[0] == expected


@given(graphs(rules=[TriggerRule.ALL_SUCCESS]), st.integers(), st.sampled_from([FAILED, SKIPPED]))
def test_nor_does_it_under_all_success_when_tasks_only_fail_or_only_skip(graph, seed, bad):
    outcome = outcomes(seed, (SUCCESS, SUCCESS, bad))
    assert play(graph, outcome, seed=1) == play(graph, outcome, seed=2, reload=True)


def test_a_failure_in_a_mapped_group_blocks_only_its_own_index():
    size = Expansion("result", task_id="list")
    graph = graph_of(
        TaskSpec("list", downstream=("a",)),
        TaskSpec("a", downstream=("b",), expansion=size, mapped_group="g"),
        TaskSpec("b", expansion=size, mapped_group="g"),
    )
    for seed in range(10):
        states, _ = play(graph, lambda name, index: (FAILED if (name, index) == ("a", 1) else SUCCESS, 3), seed=seed)
        assert [states["b", index] for index in range(3)] == [SUCCESS, TaskState.UPSTREAM_FAILED, SUCCESS]


def test_a_map_past_the_limit_fails_and_names_the_figure():
    graph = graph_of(
        TaskSpec("list", downstream=("each",)), TaskSpec("each", expansion=Expansion("result", task_id="list"))
    )
    changes = Progress(graph, [Instance("list", -1, SUCCESS, limits.MAP_LENGTH + 1)]).advance()
    assert changes.states == {("each", -1): FAILED}
    assert "100,001 items; the limit is 100,000" in changes.reasons["each", -1]


def test_a_long_chain_of_empty_tasks_needs_no_recursion():
    tasks = [TaskSpec(f"t{n}", downstream=(f"t{n + 1}",) * (n < 4999), instant=True) for n in range(5000)]
    assert play(graph_of(*tasks), None)[1] == RunState.SUCCESS


def test_a_cycle_is_named():
    with pytest.raises(ValueError, match=r"has a cycle: (a >> b >> a|b >> a >> b)"):
        graph_of(TaskSpec("a", downstream=("b",)), TaskSpec("b", downstream=("a",)))


@given(graphs(), st.data())
def test_priority_is_the_sum_of_weights_along_the_rule(shape, data):
    rules = st.sampled_from(["downstream", "upstream", "absolute"])
    graph = graph_of(
        *(
            TaskSpec(
                name,
                downstream=task.downstream,
                priority_weight=data.draw(st.integers(-99, 99)),
                weight_rule=data.draw(rules),
            )
            for name, task in shape.tasks.items()
        )
    )
    for name, task in graph.tasks.items():
        edges = {"downstream": graph.children, "upstream": graph.parents}.get(task.weight_rule)
        counted = {name} | (reachable([name], edges) if edges else set())
        assert graph.priorities[name] == sum(graph.tasks[other].priority_weight for other in counted)
