from datetime import UTC, datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.utils.dates import date_range

with DAG("old_date_helpers", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task
    def ranges():
        start = datetime(2024, 1, 30, 6, tzinfo=UTC)
        found = [
            date_range(start, start + timedelta(days=2), delta=timedelta(days=1)),
            date_range(start, num=-3, delta="@daily"),
            date_range(start, num=2, delta="0 12 * * *"),
        ]
        return [[moment.isoformat() for moment in each] for each in found]

    ranges()
