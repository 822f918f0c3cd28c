"""The Astro SDK pipeline of the decorators article: two files, joined in SQL, melted in pandas, filtered and appended."""

import os
from datetime import datetime

import pandas as pd
from astro.files import File
from astro.sql import append, cleanup, dataframe, drop_table, load_file, run_raw_sql, transform
from astro.sql.table import Metadata, Table

from airflow.decorators import dag, task
from airflow.hooks.base import BaseHook

CONN_ID, FILE_PATH = "homes", "/usr/local/airflow/include/"
if os.environ.get("FAKE_SNOWFLAKE"):
    import fake_snowflake  # noqa: F401


@transform
def extract_data(homes1: Table, homes2: Table):
    return "SELECT * FROM {{homes1}} UNION SELECT * FROM {{homes2}}"


@dataframe
def transform_data(df: pd.DataFrame):
    df.columns = df.columns.str.lower()
    return df.melt(id_vars=["sell", "list"], value_vars=["living", "rooms"])


@transform
def filter_data(homes_long: Table):
    return "SELECT * FROM {{homes_long}} WHERE SELL > 200"


@run_raw_sql
def create_table():
    return "CREATE TABLE IF NOT EXISTS homes_reporting (sell numeric, list numeric, variable varchar, value numeric)"


@task
def report():
    hook = BaseHook.get_connection(CONN_ID).get_hook()
    rows = hook.get_records("SELECT sell, variable, value FROM homes_reporting ORDER BY 1, 2")
    return [[int(sell), variable, int(value)] for sell, variable, value in rows]


@dag(start_date=datetime(2021, 12, 1), schedule_interval=None, max_active_tasks=2)
def homes():
    first = load_file(input_file=File(path=FILE_PATH + "homes.csv"), output_table=Table(name="HOMES", conn_id=CONN_ID))
    second = load_file(
        task_id="load_homes2", input_file=File(path=FILE_PATH + "homes2.csv"), output_table=Table(conn_id=CONN_ID)
    )
    extracted = extract_data(homes1=first, homes2=second, output_table=Table(name="combined_homes_data"))
    long = transform_data(df=extracted, output_table=Table(name="homes_data_long"))
    filtered = filter_data(homes_long=long, output_table=Table(name="expensive_homes_long"))
    recorded = append(
        source_table=filtered,
        target_table=Table(name="homes_reporting", conn_id=CONN_ID, metadata=Metadata(schema="public")),
        columns=["sell", "list", "variable", "value"],
    )
    second >> create_table(conn_id=CONN_ID) >> recorded >> report() >> drop_table(table=extracted)
    cleanup()


@dag(schedule_interval=None)
def tables():
    statement = (
        "SELECT lower(table_name) FROM information_schema.tables WHERE lower(table_schema) IN ('public', 'tmp_astro')"
    )
    task(lambda: sorted(row[0] for row in BaseHook.get_hook(CONN_ID).get_records(statement)), task_id="names")()


homes()
tables()
