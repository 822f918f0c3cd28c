"""Airflow's REST API for each project: v1 as Airflow 2.11 has it, and v2 as Airflow 3 has it."""
