from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator
from airflow.sdk import (
    Asset,
    FixedKeyMapper,
    PartitionedAssetTimetable,
    RollupMapper,
    SegmentWindow,
    StartOfWeekMapper,
    WeekWindow,
)

sales = Asset("partitions_roll_up")
days = [f"2024-03-0{day}T10:00:00" for day in (4, 5, 6)]
mappers = {
    "whole": RollupMapper(upstream_mapper=FixedKeyMapper("all"), window=SegmentWindow(days)),
    "short": RollupMapper(upstream_mapper=StartOfWeekMapper(), window=WeekWindow()),
}
for name, mapper in mappers.items():
    with DAG(
        f"partitions_roll_up_{name}", schedule=PartitionedAssetTimetable(assets=sales, default_partition_mapper=mapper)
    ):
        task(lambda dag_run: [dag_run.partition_key, dag_run.logical_date], task_id="key")()
with DAG("partitions_roll_up_plain", schedule=[sales]):
    EmptyOperator(task_id="never")

with DAG("partitions_roll_up", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task(outlets=[sales])
    def load(outlet_events=None):
        outlet_events[sales].add_partitions(days)

    load()
