from airflow import aliases

__getattr__ = aliases.exports(__name__, ["utils.decorators"])
