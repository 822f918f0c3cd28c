"""A project with something on every page, and the addresses of those pages."""

from support import SHELL, code, until

ORDERS = '''
    import logging
    from airflow.datasets import Dataset
    from airflow.utils.edgemodifier import Label
    from airflow.utils.task_group import TaskGroup

    with DAG("orders", schedule="30 6 * * 1-5", start_date=datetime(2026, 3, 2), end_date=datetime(2026, 3, 20), max_active_runs=4,
             tags=["finance", "daily"], description="Loads the day's orders into the warehouse",
             doc_md="## Orders\\n\\nIf `load` fails, check **the warehouse**. <script>alert(1)</script> [x](javascript:alert(2))"):
        @task
        def list_regions():
            """Asks the shop for its *regions*."""
            return ["north", "south", "west"]
        @task
        def fetch(region):
            time.sleep(len(region) / 40)
            return len(region)
        @task.branch
        def check():
            return "load"
        @task(retries=1, retry_delay=timedelta(0), outlets=[Dataset("s3://shop/orders")])
        def load(day, ds=None):
            print("::group::Connecting\\nopened the warehouse\\n::endgroup::\\n\\x1b[32m1,204 rows\\x1b[0m are staged")
            logging.warning("3 rows have no customer")
            if ds in ("2026-03-10", "2026-03-19") and not Variable.get("mended", None):
                raise ValueError("The column `total` is missing from orders_staging")
            return {"rows": 1204}
        with TaskGroup("extract") as extract:
            fetch.expand(region=list_regions())
        (choice := check()) << extract
        choice >> Label("has rows") >> load("{{ ds }}") >> (report := BashOperator(task_id="report", bash_command="echo {{ ds }}", trigger_rule="none_failed"))
        choice >> Label("empty") >> report
'''
OTHERS = """
    from airflow.datasets import Dataset
    from airflow.models.param import Param
    from airflow.providers.standard.operators.hitl import ApprovalOperator
    from airflow.sensors.time_delta import TimeDeltaSensorAsync

    with DAG("revenue", schedule=[Dataset("s3://shop/orders"), Dataset("s3://shop/refunds")], tags=["finance"]):
        EmptyOperator(task_id="sum", outlets=[Dataset("s3://shop/revenue")])
    with DAG("release", schedule=None, params={"version": Param("1.0", type="string", description="The tag to ship"), "dry_run": False, "copies": 2, "sql": "-- all\\nselect 1"}):
        ApprovalOperator(task_id="approve", subject="Ship it?", body="It is **ready**.") >> EmptyOperator(task_id="ship")
    with DAG("partners", schedule="@hourly", start_date=datetime(2099, 1, 1)):
        TimeDeltaSensorAsync(task_id="wait", delta=timedelta(days=9999), sla=timedelta(0))
        BashOperator(task_id="send", bash_command="true", pool="partner_api")
    with DAG("archive", schedule="@daily", start_date=datetime(2026, 1, 1), end_date=datetime(2026, 1, 12)):
        EmptyOperator(task_id="pack")
"""
FAILED = "dags/orders/runs/scheduled__2026-03-19T06:30:00+00:00"
WAITING = "dags/partners/runs/now"
_OF_ANY_PROJECT = """dags runs tasks logs?q=rows assets alerts alerts/sla-misses deployments files errors git previews disk pools settings
environment members move secrets/connections secrets/variables secrets/files secrets/connections/edit?type=ssh secrets/variables/edit"""
EMPTY_PAGES = ["", *_OF_ANY_PROJECT.split()]
OTHER_PAGES = ["", "account", "o/acme", *(f"o/acme/{tab}" for tab in ("audit", "usage", "settings"))]
FULL_PAGES = [
    *EMPTY_PAGES,
    *(f"dags/orders{tab}" for tab in ("", "/graph", "/durations", "/docs", "/code", "/backfills")),
    *(
        f"{FAILED}{tab}"
        for tab in ("", "/graph", "/timeline", "/tasks/load", "/action?do=clear&task=load&with=downstream")
    ),
    *("dags/archive/schedule", "dags/revenue", "dags/release/trigger", "dags-actions?do=unpause&dag=archive"),
    *(WAITING, "dags/release/runs/now/tasks/approve/answer", "deployments/1", "files/edit?path=dags/orders.py"),
]


def showcase(project):
    files = {"dags/orders.py": code(ORDERS), "dags/others.py": code(OTHERS), "dags/shell.py": SHELL}
    project.deploy(files | {"dags/draft.py": code("undefined_name")}, clean=False)
    project.connect("warehouse", "postgres", host="db.example", port=5432, password="s3cret!")
    project.set("region", "west")
    for dag_id in ("revenue", "orders"):
        project.unpause(dag_id)
    project.trigger("release", dag_run_id="now").wait_for("approve", "awaiting_input")
    project.trigger("partners", dag_run_id="now", logical_date="2099-01-01T00:00:00Z", run_after="2026-01-01T00:00:00Z")
    project.shell("mkdir /data/exports; seq 1000 > /data/orders.csv")
    project.finished_runs("orders", 14)
    until(lambda: project.own("GET", "/sla-misses")["total_entries"])
    return project
