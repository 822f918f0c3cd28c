import pytest

from dagyard_core.states import TaskState
from dagyard_core.trigger_rules import TriggerRule, verdict

STATES = {
    "s": TaskState.SUCCESS,
    "f": TaskState.FAILED,
    "u": TaskState.UPSTREAM_FAILED,
    "k": TaskState.SKIPPED,
    "-": None,
}
VERDICTS = {"run": TaskState.SCHEDULED, "skip": TaskState.SKIPPED, "block": TaskState.UPSTREAM_FAILED, "wait": None}
# Parents: succeeded, failed, upstream_failed, sKipped, and - for one that has not finished.
PARENTS = "                       s     f     u     k     sf    sk    -     s-    f-    k-"
TABLE = """
all_success                       run   block block skip  block skip  wait  wait  block skip
all_failed                        skip  run   run   skip  skip  skip  wait  skip  wait  skip
all_done                          run   run   run   run   run   run   wait  wait  wait  wait
all_done_min_one_success          run   block block skip  run   skip  wait  wait  wait  skip
all_skipped                       skip  skip  skip  run   skip  skip  wait  skip  skip  wait
one_success                       run   block block skip  run   run   wait  run   wait  wait
one_failed                        skip  run   run   skip  run   skip  wait  wait  run   wait
one_done                          run   run   skip  skip  run   run   wait  run   run   wait
none_failed                       run   block block run   block run   wait  wait  block wait
none_failed_min_one_success       run   block block skip  block run   wait  wait  block wait
none_skipped                      run   run   run   skip  run   skip  wait  wait  wait  skip
always                            run   run   run   run   run   run   run   run   run   run
"""


@pytest.mark.parametrize(
    ("rule", "expected"), [(row.split()[0], row.split()[1:]) for row in TABLE.strip().splitlines()]
)
def test_verdicts(rule, expected):
    found = [verdict(TriggerRule(rule), {STATES[letter] for letter in parents}) for parents in PARENTS.split()]
    assert found == [VERDICTS[word] for word in expected]


@pytest.mark.parametrize("rule", TriggerRule)
def test_a_task_with_no_parents_runs(rule):
    assert verdict(rule, set()) == TaskState.SCHEDULED


def test_the_names_of_airflow_1_10():
    assert TriggerRule("none_failed_or_skipped") is TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS
    assert TriggerRule("dummy") is TriggerRule.ALWAYS
