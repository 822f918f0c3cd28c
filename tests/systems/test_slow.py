import json
import re

import pytest

from support import code

pytestmark = pytest.mark.slow

# Hive's own command, played by Spark SQL on a Hive metastore.
HIVE = """#!/bin/bash
cd /data && exec spark-sql --master 'local[1]' --conf spark.ui.enabled=false --conf spark.driver.host=127.0.0.1 "${@/#-hiveconf/--hiveconf}"
"""


def test_s3_to_hive_loads_rows_that_a_query_reads(project, s3, monkeypatch):
    monkeypatch.setattr("support.until.__defaults__", ("a condition", 900))
    project.choose(programs=["openjdk=17"])
    project.setenv(PATH="/home/airflow/bin", SPARK_LOCAL_IP="127.0.0.1")
    project.connect("aws_default", "aws", **s3)
    project.connect("hive_cli_default", "hive_cli", extra=json.dumps({"use_beeline": False}))
    source = code("""
        from airflow.hooks.S3_hook import S3Hook
        from airflow.operators.s3_to_hive_operator import S3ToHiveTransfer
        with DAG("dag", schedule=None):
            @task
            def put():
                S3Hook().create_bucket("raw")
                S3Hook().load_string("name,n\\na,1\\nb,2\\n", "pets.csv", "raw")
            command = BashOperator(task_id="command", bash_command="install -D /opt/airflow/hive ~/bin/hive")
            load = S3ToHiveTransfer(task_id="load", s3_key="s3://raw/pets.csv", field_dict={"name": "STRING", "n": "INT"}, hive_table="pets", partition={"ds": "{{ ds }}"}, headers=True)
            [put(), command] >> load >> BashOperator(task_id="read", bash_command="hive -S -e 'SELECT max(ds), sum(n) FROM pets' 2>/dev/null")
    """)
    project.deploy({"dags/dag.py": source, "hive": HIVE, "requirements.txt": "pyspark"})
    assert project.run("dag", logical_date="2024-05-06T00:00:00Z").succeeded().xcom("read") == "2024-05-06\t3"


@pytest.mark.parametrize("dialect", [2, 3])
def test_a_dbt_project_runs_from_bash_and_through_cosmos(server, dialect, postgres):
    project = server.project(dialect)
    project.setenv(
        DBT_PASSWORD=postgres["password"],
        DBT_SEND_ANONYMOUS_USAGE_STATS="false",
        AIRFLOW__COSMOS__ENABLE_TELEMETRY="False",
    )
    profile = {
        "type": "postgres",
        "host": postgres["host"],
        "port": postgres["port"],
        "user": "etl",
        "password": "{{ env_var('DBT_PASSWORD') }}",
        "dbname": "postgres",
        "schema": "dbt",
    }
    project.deploy(
        {
            "requirements.txt": "dbt-core==1.10.*\ndbt-postgres\nastronomer-cosmos\n",
            "dbt/dbt_project.yml": "name: shop\nprofile: shop\n",
            "dbt/profiles.yml": json.dumps({"shop": {"target": "prod", "outputs": {"prod": profile}}}),
            "dbt/seeds/orders.csv": "id,cents\n1,250\n2,100\n",
            "dbt/models/total.sql": "SELECT sum(cents) AS cents FROM {{ ref('orders') }}",
            "dags/bash.py": code("""
            with DAG("bash", schedule=None):
                build = BashOperator(task_id="build", bash_command="cd /opt/airflow/dbt && dbt build")
                build >> BashOperator(task_id="show", bash_command="dbt -q show -s total --output json | tr -d ' \\n'", cwd="/opt/airflow/dbt")
        """),
            "dags/models.py": code("""
            from cosmos import DbtDag, ProfileConfig, ProjectConfig
            profile = ProfileConfig("shop", "prod", profiles_yml_filepath="/opt/airflow/dbt/profiles.yml")
            dag = DbtDag(dag_id="cosmos", schedule=None, project_config=ProjectConfig("/opt/airflow/dbt"), profile_config=profile)
        """),
        }
    )
    assert json.loads(project.run("bash").succeeded().xcom("show"))["show"] == [{"cents": 350}]
    assert set(project.run("cosmos").succeeded().states()) == {"orders_seed", "total_run"}


PROVIDERS = """postgres amazon google http slack common-sql cncf-kubernetes ssh microsoft-azure docker microsoft-mssql sftp
apache-hive databricks snowflake elasticsearch ftp"""


@pytest.mark.parametrize("dialect", [2, 3])
def test_no_module_of_a_common_provider_lacks_anything_of_airflows(server, dialect, monkeypatch):
    """Some lack an optional library or another provider, as they do under Airflow."""
    monkeypatch.setattr("support.until.__defaults__", ("a condition", 900))
    source = code("""
        import importlib, site
        with DAG("dag", schedule=None):
            @task
            def sweep():
                top, errors, count = Path(site.getsitepackages()[0]), {}, 0
                for path in top.glob("airflow/providers/**/[!_]*.py"):
                    if {"hooks", "operators", "sensors"} & {*path.parts} and "openlineage" not in path.parts:
                        count += 1
                        try:
                            importlib.import_module(".".join(path.relative_to(top).with_suffix("").parts))
                        except Exception as error:
                            errors[str(path.relative_to(top))] = f"{type(error).__name__}: {error}"
                print(count, errors)
                return [count, errors]
            sweep()
    """)
    requirements = "\n".join(f"apache-airflow-providers-{name}" for name in PROVIDERS.split())
    count, errors = (
        server.project(dialect)
        .deploy({"dags/dag.py": source, "requirements.txt": requirements})
        .run("dag")
        .succeeded()
        .xcom("sweep")
    )
    optional = r"OptionalProviderFeature|No module named '(?!airflow)|No module named 'airflow.providers.(?!standard)|requires pyarrow"
    assert count > 350
    assert {name: error for name, error in errors.items() if not re.search(optional, error)} == {}
