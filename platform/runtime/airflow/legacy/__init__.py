"""Names that Airflow or its providers have dropped, and behaviour that they have changed."""
