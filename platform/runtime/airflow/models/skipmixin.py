from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from airflow.exceptions import AirflowException
from airflow.utils.context import get_current_context
from airflow.utils.log.logging_mixin import LoggingMixin

if TYPE_CHECKING:
    from airflow.models.taskinstance import TaskInstance


class SkipMixin(LoggingMixin):
    """Lets a task skip others. The choice is recorded with its success, and holds if they are cleared."""

    def skip(self, *args: Any, tasks: Iterable[Any] | None = None, **_: Any) -> None:
        """Airflow 2 takes (dag_run, execution_date, tasks) and Airflow 3 takes (ti, tasks)."""
        if tasks is None:
            tasks = args[min(len(args), 3) - 1]
        get_current_context()["ti"].skips.update(task.task_id for task in tasks)

    def skip_downstream(self, task: Any, *, all_the_way: bool) -> None:
        tasks = task.get_flat_relatives() if all_the_way else task.downstream_list
        tasks = [each for each in tasks if not each.is_teardown]
        self.log.info("Skipping %s.", [each.task_id for each in tasks])
        self.skip(tasks=tasks)

    def skip_all_except(self, ti: TaskInstance, branch_task_ids: str | Iterable[str] | None) -> None:
        if isinstance(branch_task_ids, Iterable) and not isinstance(branch_task_ids, str):
            names = list(branch_task_ids)
        else:
            names = [] if branch_task_ids is None else [branch_task_ids]
        dag, chosen = ti.task.dag, set()
        for name in names:
            if isinstance(name, str) and name in dag.task_dict:
                chosen.add(name)
            elif isinstance(name, str) and name in dag.task_group_dict:
                chosen.update(task.task_id for task in dag.task_group_dict[name].roots)
            else:
                children = ", ".join(sorted(ti.task.downstream_task_ids))
                raise AirflowException(f"The branch chose {name!r}, which is not a task. Its children are: {children}.")
        # A child that also follows a chosen task is a join, and is left to its trigger rule.
        ti.skips.update(ti.task.downstream_task_ids - chosen - dag.relatives(chosen))
        self.log.info("Following %s; skipping %s.", sorted(chosen), sorted(ti.skips))
