"""`with setup >> teardown:`, which puts every task made in the block between the two."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.exceptions import AirflowException
from airflow.models.dependencies import cross_downstream

if TYPE_CHECKING:
    from airflow.models.baseoperator import BaseOperator

_open: list[SetupScope] = []


class SetupScope:
    def __init__(self, tasks: list[BaseOperator]) -> None:
        if not all(task.is_setup or task.is_teardown for task in tasks):
            raise AirflowException("Only a setup or a teardown task can open a `with` block.")
        self._dag = tasks[0].dag
        related = [*tasks, *(other for task in tasks for other in task.get_direct_relatives(upstream=task.is_teardown))]
        self._setups = [task for task in related if task.is_setup]
        self._teardowns = [task for task in related if task.is_teardown]
        self._before = set(self._dag.task_dict)
        _open.append(self)

    def add_task(self, task: Any) -> None:
        self._before.difference_update(each.task_id for each in task.roots)

    @staticmethod
    def close() -> None:
        scope = _open.pop()
        made = (task for task in scope._dag.tasks if task.task_id not in scope._before)
        work = [task for task in made if not (task.is_setup or task.is_teardown)]
        roots = [task for task in work if not task.upstream_task_ids] or work[:1]
        leaves = [task for task in work if not task.downstream_task_ids] or work[-1:]
        cross_downstream(scope._setups, [*roots, *scope._teardowns])
        cross_downstream(leaves, scope._teardowns)
        for outer in _open:
            outer._before.update(task.task_id for task in work)
        if _open:
            cross_downstream(_open[-1]._setups, scope._setups)
            cross_downstream(scope._teardowns, _open[-1]._teardowns)


def work_leaves(tasks: list[BaseOperator]) -> list[BaseOperator]:
    """The last tasks of a set. What follows the set does not wait for its teardowns."""
    ids = {task.task_id for task in tasks}
    if not any(task.is_teardown for task in tasks):
        return [task for task in tasks if ids.isdisjoint(task.downstream_task_ids)]
    work = {task.task_id for task in tasks if not task.is_teardown}
    return [task for task in tasks if task.task_id in work and work.isdisjoint(task.downstream_task_ids)]
