"""Airflow 3's one place to import from."""

from airflow import aliases

__getattr__ = aliases.exports(
    __name__,
    [
        "decorators", "assets", "hooks.base", "models.baseoperator", "models.connection", "models.dag",
        "models.dependencies", "models.param", "models.variable", "models.xcom_arg", "notifications.basenotifier",
        "sensors.base", "timetables.builtin", "utils.context", "utils.state", "utils.task_group", "utils.template",
        "utils.trigger_rule", "utils.weight_rule", "decorators.asset", "operators.branch", "models.taskinstance",
        "models.xcom", "configuration", "utils.dag_parsing_context", "state_store", "retry_policy", "deadlines",
        "models.loop", "timetables.partitioned", "partition_mappers", "io.path",
    ],
)  # fmt: skip
