from datetime import datetime, timedelta

from airflow.providers.standard.operators.hitl import (
    ApprovalOperator,
    HITLBranchOperator,
    HITLEntryOperator,
    HITLOperator,
)

from airflow import DAG
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator

with DAG("approval_times_out", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
    soon = {"subject": "Go?", "response_timeout": timedelta(seconds=1)}
    ApprovalOperator(task_id="approved", defaults="Approve", **soon) >> EmptyOperator(task_id="goes")
    ApprovalOperator(task_id="rejected", defaults="Reject", **soon) >> EmptyOperator(task_id="skipped")
    ApprovalOperator(task_id="strict", defaults="Reject", fail_on_reject=True, **soon)
    HITLOperator(task_id="no_default", options=["a"], **soon)
    pick = HITLBranchOperator(
        task_id="pick", options=["L", "R"], defaults="R", options_mapping={"L": "left", "R": "right"}, **soon
    )
    pick >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]

    @task
    def read(answer):
        return [answer["chosen_options"], answer["params_input"], answer["responded_by_user"], sorted(answer)]

    read(HITLEntryOperator(task_id="entry", params={"name": "nobody"}, **soon).output)
