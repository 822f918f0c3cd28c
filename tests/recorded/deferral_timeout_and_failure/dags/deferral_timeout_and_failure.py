from datetime import datetime, timedelta

from deferral_timeout_and_failure_trigger import Moody

from airflow import DAG
from airflow.models import BaseOperator


class Waits(BaseOperator):
    def __init__(self, how, limit=None, **kwargs):
        super().__init__(**kwargs)
        self.how, self.limit = how, limit

    def execute(self, context, event=None, seen=()):
        seen = [*seen, event]
        if len(seen) == 3:
            return seen
        return self.defer(trigger=Moody(self.how), method_name="execute", kwargs={"seen": seen}, timeout=self.limit)


with DAG("deferral_timeout_and_failure", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
    Waits(task_id="times_out", how="never", limit=timedelta(seconds=2))
    Waits(task_id="raises", how="raise", retries=1, retry_delay=timedelta(seconds=1))
    Waits(task_id="twice", how="fire")
