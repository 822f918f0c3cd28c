"""What a Celery worker does: it claims tasks and jobs from PostgreSQL, and runs them in sandboxes."""
