from __future__ import annotations

from datetime import datetime, timedelta

from airflow.utils import timezone
from dagyard_core.ticks import PRESETS as cron_presets

# Old DAGs import `datetime` and `timedelta` from here too.
__all__ = ["cron_presets", "datetime", "days_ago", "timedelta"]


def days_ago(n: int, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    return timezone.utcnow().replace(hour=hour, minute=minute, second=second, microsecond=microsecond) - timedelta(n)
