from __future__ import annotations

from contextlib import suppress
from typing import Any

from airflow.api.common.trigger_dag import start_run
from airflow.exceptions import AirflowException, DagRunAlreadyExists
from airflow.models.dag import DAG, registered_dags
from airflow.sensors.base import BaseSensorOperator
from airflow.timetables.builtin import NullTimetable
from dagyard_core.states import Text


class SkippedStatePropagationOptions(Text):
    ALL_LEAVES = "all_leaves"
    ANY_LEAF = "any_leaf"


class SubDagOperator(BaseSensorOperator):
    """Starts a run of its DAG for the same dates, and waits for that without holding a slot."""

    def __init__(
        self,
        *,
        subdag: DAG,
        session: object = None,
        conf: dict[str, Any] | None = None,
        propagate_skipped_state: SkippedStatePropagationOptions | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode, self.poke_interval = "reschedule", 1
        self.subdag, self.conf, self.propagate_skipped_state = subdag, conf, propagate_skipped_state
        subdag.timetable, subdag.is_paused_upon_creation = NullTimetable(), False
        subdag.parent_dag = self._dag
        registered_dags.append(subdag)

    def poke(self, context: Any) -> bool:
        ti, parent = context["ti"], context["dag_run"]
        date = parent.logical_date or parent.run_after
        run = self.subdag.get_dagrun(date)
        if not run or (not ti.reschedules and run.state in ("success", "failed")):
            # A retry runs again what failed. If nothing had, this task was cleared, and all of it is run again.
            reset = None if not run else "failed" if run.state == "failed" else "all"
            with suppress(DagRunAlreadyExists):
                start_run(self.subdag.dag_id, None, self.conf, date, reset=reset, interval=parent.data_interval)
            return False
        if run.state == "failed":
            raise AirflowException(f"The sub-DAG's run failed: {run.url}")
        if run.state == "success" and self.propagate_skipped_state:
            leaves = run.get_task_instances(task_id=[task.task_id for task in self.subdag.leaves])
            judge = any if self.propagate_skipped_state == SkippedStatePropagationOptions.ANY_LEAF else all
            if judge(leaf.state == "skipped" for leaf in leaves):
                self.skip_downstream(self, all_the_way=False)
        return bool(run.state == "success")
