"""Airflow 3's one place to import from."""

from airflow import aliases

__getattr__ = aliases.exports(
    __name__,
    [
        "decorators", "models.dag", "models.baseoperator", "models.dependencies", "models.connection", "models.param",
        "models.variable", "models.xcom_arg", "hooks.base", "sensors.base", "timetables.builtin", "utils.context",
        "utils.state", "utils.task_group", "utils.template", "utils.trigger_rule", "utils.weight_rule",
    ],
)  # fmt: skip
