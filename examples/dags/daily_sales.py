"""TaskFlow: results pass between tasks, one task is mapped over a list, and a file is left on the project's disk."""

import csv
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from airflow.decorators import dag, task

SALES = Path(__file__).parent.parent / "include/sales.csv"


def rows() -> list[dict[str, str]]:
    with SALES.open() as file:
        return list(csv.DictReader(file))


@dag(
    description="Totals each region's sales side by side, then writes a report.",
    schedule="@daily",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    tags=["example"],
)
def daily_sales() -> None:
    @task
    def regions() -> list[str]:
        return sorted({row["region"] for row in rows()})

    @task
    def total(region: str) -> tuple[str, Decimal]:
        return region, sum((Decimal(row["amount"]) for row in rows() if row["region"] == region), Decimal())

    @task
    def report(totals: list[tuple[str, Decimal]], ds: str | None = None) -> str:
        path = Path(f"/data/sales-{ds}.txt")
        path.write_text("".join(f"{region}: {amount}\n" for region, amount in totals))
        print(path.read_text())
        return str(path)

    report(total.expand(region=regions()))


daily_sales()
