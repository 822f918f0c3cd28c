from airflow import aliases

# Airflow 1.10's `from airflow.operators import BashOperator`.
__getattr__ = aliases.exports(__name__, ["operators.bash", "operators.python", "operators.empty", "operators.email"])
