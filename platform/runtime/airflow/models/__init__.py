from airflow import aliases

__getattr__ = aliases.exports(
    __name__,
    [
        "models.dag", "models.baseoperator", "models.variable", "models.connection", "models.param", "models.dagrun",
        "models.taskinstance", "models.xcom", "models.skipmixin", "models.mappedoperator", "models.dagmodel",
        "models.dagbag", "models.pool", "models.absent",
    ],
)  # fmt: skip
