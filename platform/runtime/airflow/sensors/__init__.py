from airflow import aliases

__getattr__ = aliases.exports(__name__, ["sensors.base", "sensors.external_task", "sensors.temporal"])
