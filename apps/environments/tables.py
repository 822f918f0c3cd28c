"""What is added for code whose requirements leave it out. A name that is not here is never guessed at."""

from __future__ import annotations

PROVIDER = "apache-airflow-providers-"
# Every provider that Airflow 2.11 or 3.4 offers as an extra. `airflow.providers.a.b` is in `a-b`.
PROVIDERS = frozenset({
    "airbyte", "akeyless", "alibaba", "amazon", "anthropic", "apache-arrow", "apache-beam", "apache-cassandra",
    "apache-drill", "apache-druid", "apache-flink", "apache-hdfs", "apache-hive", "apache-iceberg", "apache-impala",
    "apache-kafka", "apache-kylin", "apache-livy", "apache-pig", "apache-pinot", "apache-spark", "apache-tinkerpop",
    "apprise", "arangodb", "asana", "atlassian-jira", "clickhousedb", "cloudant", "cncf-kubernetes", "cohere",
    "common-ai", "common-compat", "common-io", "common-messaging", "common-sql", "databricks", "datadog", "dbt-cloud",
    "dingding", "discord", "docker", "duckdb", "elasticsearch", "exasol", "facebook", "ftp", "git", "github", "google",
    "grpc", "hashicorp", "http", "ibm-db2", "ibm-mq", "imap", "influxdb", "informatica", "jdbc", "jenkins",
    "microsoft-azure", "microsoft-mssql", "microsoft-psrp", "microsoft-winrm", "modal", "mongo", "mysql", "neo4j",
    "odbc", "openai", "openfaas", "openlineage", "opensearch", "opsgenie", "oracle", "pagerduty", "papermill",
    "pgvector", "pinecone", "postgres", "presto", "qdrant", "redis", "salesforce", "samba", "segment", "sendgrid",
    "sftp", "singularity", "slack", "smtp", "snowflake", "sqlite", "ssh", "tableau", "tabular", "telegram", "teradata",
    "trino", "vertica", "vespa", "weaviate", "yandex", "ydb", "zendesk",
})  # fmt: skip
# Airflow's extras that are not a provider's name. The rest concern its own servers.
EXTRAS = {
    **{old: PROVIDER + new for old, new in {
        "aws": "amazon", "s3": "amazon", "azure": "microsoft-azure", "cassandra": "apache-cassandra",
        "druid": "apache-druid", "gcp": "google", "gcp-api": "google", "hdfs": "apache-hdfs", "hive": "apache-hive",
        "kubernetes": "cncf-kubernetes", "mssql": "microsoft-mssql", "spark": "apache-spark",
        "winrm": "microsoft-winrm",
    }.items()},
    **{name: name for name in ("aiobotocore", "graphviz", "pandas", "polars", "pydantic", "s3fs")},
    "crypto": "cryptography",
}  # fmt: skip
# Dagyard takes their place.
AIRFLOW_ITSELF = (
    "airflow", "apache-airflow", "apache-airflow-core", "apache-airflow-task-sdk", "apache-airflow-providers-standard",
    "apache-airflow-providers-celery", "apache-airflow-providers-fab",
)  # fmt: skip
# Libraries in Airflow's own image, or that nearly every data team adds to it, by the module that they give.
LIBRARIES = {
    **{name: name.replace("_", "-") for name in """
        aiohttp asyncpg babel boto3 botocore cachetools click cryptography docker elasticsearch flask future gcsfs hvac
        httpx httpx2 kubernetes lxml markdown marshmallow more_itertools numpy openpyxl pandas pandas_gbq
        paramiko pyarrow pydantic pygments pymysql pyodbc redis requests_oauthlib requests_toolbelt rich s3fs scipy
        sendgrid setuptools slack_sdk sqlalchemy sqlparse sshtunnel termcolor tqdm werkzeug wtforms yarl
    """.split()},  # noqa: SIM905
    "MySQLdb": "pymysql",
    "OpenSSL": "pyopenssl",
    "astro": "astro-sdk-python",
    "azure.identity": "azure-identity",
    "azure.storage.blob": "azure-storage-blob",
    "bs4": "beautifulsoup4",
    "flask_appbuilder": "flask-appbuilder",
    "google.api_core": "google-api-core",
    "google.auth": "google-auth",
    "google.cloud.bigquery": "google-cloud-bigquery",
    "google.cloud.exceptions": "google-cloud-core",
    "google.cloud.pubsub_v1": "google-cloud-pubsub",
    "google.cloud.secretmanager": "google-cloud-secret-manager",
    "google.cloud.storage": "google-cloud-storage",
    "google.oauth2": "google-auth",
    "google.protobuf": "protobuf",
    "googleapiclient": "google-api-python-client",
    "grpc": "grpcio",
    "jwt": "pyjwt",
    "mysql.connector": "mysql-connector-python",
    "past": "future",
    "pkg_resources": "setuptools",
    "psycopg2": "psycopg2-binary",
    "sklearn": "scikit-learn",
    "slack": "slack-sdk",
    "snowflake.connector": "snowflake-connector-python",
    "snowflake.sqlalchemy": "snowflake-sqlalchemy",
}  # fmt: skip
# Words in code that call for a package with no import of it.
SIGNS = {
    "task.docker": PROVIDER + "docker",
    "task.kubernetes": PROVIDER + "cncf-kubernetes",
    "task.pyspark": PROVIDER + "apache-spark",
    "task.sql": PROVIDER + "common-sql",
    "get_pandas_df": "pandas",
    "get_df(": "pandas",
    "get_sqlalchemy_engine": "sqlalchemy",
    "postgresql://": "psycopg2-binary",
    "postgresql+psycopg2://": "psycopg2-binary",
    "mysql+pymysql://": "pymysql",
    "read_excel(": "openpyxl",
    "to_excel(": "openpyxl",
    "read_html(": "lxml",
    "macros.hive.": PROVIDER + "apache-hive",
    "ds_format_locale": "babel",
}
# What is called, an argument that it took only before some release of its provider, and that release.
OLD_ARGUMENTS = (
    (r"SlackWebhook\w+", r"(http_conn_id|webhook_token)\s*=", PROVIDER + "slack<8"),
    (r"Slack(API\w+|Hook)", r"token\s*=", PROVIDER + "slack<8"),
    (
        r"Docker\w*Operator|task\.docker",
        r"auto_remove\s*=\s*(True|False)|(use_dill|skip_exit_code)\s*=",
        PROVIDER + "docker<4",
    ),
    ("SSHHook", r"timeout\s*=", PROVIDER + "ssh<4"),
)
_DATABASES = tuple(PROVIDER + name for name in ("postgres", "mysql", "sqlite"))
# What a package imports without requiring it, or is seldom of use without.
COMPANIONS: dict[str, tuple[str, ...]] = {
    "pandas": ("pyarrow",),
    "pymysql": ("cryptography",),
    "astro-sdk-python": (PROVIDER + "sqlite", "aiohttp", "pyarrow", "setuptools"),
    "astronomer-cosmos": ("sqlalchemy", "httpx"),
    "dag-factory": (PROVIDER + "common-sql",),
    PROVIDER + "amazon": ("sqlalchemy",),
    PROVIDER + "apache-hive": ("pandas",),
    PROVIDER + "cncf-kubernetes": ("sqlalchemy", "google-re2"),
    PROVIDER + "databricks": ("sqlalchemy",),
    PROVIDER + "google": ("sqlalchemy", PROVIDER + "cncf-kubernetes"),
    PROVIDER + "mysql": ("pymysql",),
    PROVIDER + "postgres": ("psycopg2-binary", "sqlalchemy"),
    PROVIDER + "snowflake": ("aiohttp",),
}
# The same for a provider's module. An operator for any SQL database gets the hooks of the commonest.
MODULE_COMPANIONS: dict[str, tuple[str, ...]] = {
    "providers.common.sql.operators": _DATABASES,
    "providers.common.sql.sensors": _DATABASES,
    **{f"providers.google.cloud.{kind}.spanner": (PROVIDER + "openlineage",) for kind in ("hooks", "operators")},
    **{
        f"providers.google.cloud.{kind}.dataflow": (PROVIDER + "apache-beam",)
        for kind in ("hooks", "operators", "sensors")
    },
}
# What a transfer's module names, as in `s3_to_hive`, and whose provider it therefore imports.
SYSTEMS = {
    "s3": "amazon", "gcs": "google", "hive": "apache-hive", "mssql": "microsoft-mssql", "azure": "microsoft-azure",
    "adls": "microsoft-azure", "wasb": "microsoft-azure", "cassandra": "apache-cassandra",
    **{name: name for name in (
        "ftp", "http", "imap", "mongo", "mysql", "oracle", "postgres", "presto", "salesforce", "samba", "sftp", "trino",
        "vertica", "google",
    )},
}  # fmt: skip
# Those that need a compiler and a database's headers, and what stands in for each. `{}` is the version asked for.
STAND_INS = {"psycopg2": "psycopg2-binary=={}", "mysqlclient": "pymysql[rsa]"}
# Building these takes many minutes and a set of compilers, so a Python for which they are ready-made is preferred.
SLOW_TO_BUILD = (
    "cryptography", "duckdb", "grpcio", "lxml", "matplotlib", "numpy", "pandas", "pendulum", "pillow",
    "psycopg2-binary", "pyarrow", "pydantic-core", "pymssql", "pyyaml", "scikit-learn", "scipy",
    "snowflake-connector-python",
)  # fmt: skip
# Airflow 2 holds SQLAlchemy below 2, and with it pandas. Code such as `engine.execute` depends on that.
OF_AIRFLOW_2 = ("sqlalchemy<2", "pandas<2.2", "setuptools<80")
# Pairs that install together and then fail to import: if the first holds, so must the second.
IMPLIED = (
    ("pandas<2.2.2", "numpy<2"),
    ("numpy<2", "pyarrow<21"),
    ("sqlalchemy<2", "snowflake-sqlalchemy<1.8"),
    ("snowflake-sqlalchemy<1.4", "snowflake-sqlalchemy>=1.4"),
    ("sshtunnel<=0.4.0", "paramiko<4"),
    (PROVIDER + "ssh<4.2", "paramiko<4"),
    ("pysftp<=0.2.9", "paramiko<4"),
)
# The oldest that Dagyard's own `airflow` package runs on. Older pins come from freezing an Airflow of their time.
FLOORS = {"croniter": "1", "jinja2": "3", "jsonschema": "3", "markupsafe": "2", "pathspec": "0.10", "pendulum": "2.1"}
# Earlier releases of the first need the insides of Airflow's core, and of the second fail on Python 3.12.
FLOORS[PROVIDER + "cncf-kubernetes"] = "7.13"
FLOORS["six"] = "1.16"
