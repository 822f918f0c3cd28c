"""Airflow's web server is not here. Old providers import this much of it."""
