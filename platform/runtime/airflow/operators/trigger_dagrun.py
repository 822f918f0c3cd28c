from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from airflow import configuration, settings
from airflow.api.common.trigger_dag import start_run
from airflow.exceptions import AirflowException, AirflowSkipException, DagRunAlreadyExists
from airflow.models.baseoperator import BaseOperator
from airflow.models.dagmodel import DagModel
from airflow.models.dagrun import DagRun
from airflow.triggers.temporal import TimeDeltaTrigger
from airflow.utils import timezone
from airflow.utils.types import NOTSET


@dataclass
class DagRunOrder:
    run_id: str | None = None
    payload: Any = None


class TriggerDagRunOperator(BaseOperator):
    template_fields: Collection[str] = (
        "trigger_dag_id", "trigger_run_id", "logical_date", "conf", "wait_for_completion", "skip_when_already_exists",
    )  # fmt: skip

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: Any = None,
        logical_date: Any = NOTSET,
        execution_date: Any = None,
        reset_dag_run: bool = False,
        wait_for_completion: bool = False,
        poke_interval: float = 60,
        allowed_states: Collection[str] | None = None,
        failed_states: Collection[str] | None = None,
        skip_when_already_exists: bool = False,
        fail_when_dag_is_paused: bool = False,
        note: str | None = None,
        python_callable: Any = None,
        deferrable: bool = configuration.conf.obeyed("operators", "default_deferrable"),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.trigger_dag_id, self.trigger_run_id, self.conf, self.note = trigger_dag_id, trigger_run_id, conf, note
        self.logical_date = execution_date or logical_date
        self.reset_dag_run, self.skip_when_already_exists = reset_dag_run, skip_when_already_exists
        self.wait_for_completion, self.poke_interval, self.deferrable = wait_for_completion, poke_interval, deferrable
        self.allowed_states = allowed_states or ["success"]
        self.failed_states = ["failed"] if failed_states is None else failed_states
        self.fail_when_dag_is_paused, self.python_callable = fail_when_dag_is_paused, python_callable

    def execute(self, context: Any) -> None:
        if self.fail_when_dag_is_paused and getattr(DagModel.get_dagmodel(self.trigger_dag_id), "is_paused", False):
            raise AirflowException(f"The DAG {self.trigger_dag_id} is paused.")
        if self.python_callable:  # In Airflow 1.10 a function fills in the order, or returns nothing to call it off.
            if not (order := self.python_callable(context, DagRunOrder())):
                return
            self.trigger_run_id, self.conf = order.run_id, order.payload
        date = timezone.utcnow() if self.logical_date is NOTSET else self.logical_date
        options: dict[str, Any] = {
            "by_operator": True,
            "reset": "all" if self.reset_dag_run else None,
            "note": self.note,
        }
        try:
            run = start_run(
                self.trigger_dag_id, self.trigger_run_id and str(self.trigger_run_id), self.conf, date, **options
            )
        except DagRunAlreadyExists as error:
            if self.skip_when_already_exists:
                raise AirflowSkipException(str(error)) from None
            raise
        self.log.info("Triggered %s", run.url)
        context["ti"].xcom_push("trigger_run_id", run.run_id)
        if settings.DIALECT == 2 and run.logical_date:
            context["ti"].xcom_push("trigger_logical_date_iso", run.logical_date.isoformat())
        if self.wait_for_completion:
            self.execute_complete(context, run_id=run.run_id)

    def execute_complete(self, context: Any, run_id: str, event: Any = None) -> None:
        while (state := DagRun.find(self.trigger_dag_id, run_id)[0].state) not in self.allowed_states:
            if state in self.failed_states:
                raise AirflowException(f"The run {run_id} of {self.trigger_dag_id} is {state}.")
            if self.deferrable:
                trigger = TimeDeltaTrigger(timedelta(seconds=self.poke_interval))
                self.defer(trigger=trigger, method_name="execute_complete", kwargs={"run_id": run_id})
            time.sleep(min(self.poke_interval, 1))
