from airflow.models.xcom import find_class as import_string

__all__ = ["import_string"]
