"""Whether a task runs, given its upstream tasks.

Every rule depends only on which states occur upstream, not on how often. That lets a join of any width be decided
in constant time.
"""

from __future__ import annotations

from collections.abc import Set

from dagyard_core.states import FAILURES, TaskState, Text


class TriggerRule(Text):
    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ALL_DONE_SETUP_SUCCESS = "all_done_setup_success"
    ALL_SKIPPED = "all_skipped"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"
    ALWAYS = "always"
    # Airflow 1.10's names for two of the above.
    NONE_FAILED_OR_SKIPPED = "none_failed_min_one_success"
    DUMMY = "always"

    @classmethod
    def _missing_(cls, value: object) -> TriggerRule | None:
        return {"none_failed_or_skipped": cls.NONE_FAILED_OR_SKIPPED, "dummy": cls.DUMMY}.get(str(value))

    @classmethod
    def all_triggers(cls) -> set[TriggerRule]:
        return set(cls)


RUN, SKIP, BLOCK = TaskState.SCHEDULED, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED


def verdict(rule: TriggerRule, upstream: Set[TaskState | None]) -> TaskState | None:
    """The state that a waiting task moves to, or None to go on waiting.

    `upstream` holds the final states that occur among its parents, and None if any of them has not finished.
    """
    if not upstream:
        return RUN
    succeeded, skipped = TaskState.SUCCESS in upstream, TaskState.SKIPPED in upstream
    failed = not FAILURES.isdisjoint(upstream)
    at_once: TaskState | None = None
    at_the_end = RUN
    match rule:
        case TriggerRule.ALL_SUCCESS:
            at_once = BLOCK if failed else SKIP if skipped else None
        case TriggerRule.ALL_FAILED:
            at_once = SKIP if succeeded or skipped else None
        case TriggerRule.ALL_SKIPPED:
            at_once = SKIP if succeeded or failed else None
        case TriggerRule.ALL_DONE_MIN_ONE_SUCCESS:
            at_once, at_the_end = SKIP if skipped else None, RUN if succeeded else BLOCK
        case TriggerRule.ONE_SUCCESS:
            at_once, at_the_end = RUN if succeeded else None, BLOCK if failed else SKIP
        case TriggerRule.ONE_FAILED:
            at_once, at_the_end = RUN if failed else None, SKIP
        case TriggerRule.ONE_DONE:
            at_once, at_the_end = RUN if succeeded or TaskState.FAILED in upstream else None, SKIP
        case TriggerRule.NONE_FAILED:
            at_once = BLOCK if failed else None
        case TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS:
            at_once, at_the_end = BLOCK if failed else None, RUN if succeeded else SKIP
        case TriggerRule.NONE_SKIPPED:
            at_once = SKIP if skipped else None
        case TriggerRule.ALWAYS:
            at_once = RUN
    return at_once or (None if None in upstream else at_the_end)
