"""`macros` in a template."""

from __future__ import annotations

import importlib
import json
import time
import uuid
from datetime import datetime, timedelta
from random import random
from types import SimpleNamespace
from typing import Any

import dateutil.parser
import dateutil.relativedelta
import dateutil.tz
import pendulum

from airflow.plugins_manager import plugins

__all__ = ["datetime", "dateutil", "json", "random", "time", "timedelta", "uuid"]


def ds_add(ds: str, days: int) -> str:
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days)).strftime("%Y-%m-%d") if days else str(ds)


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(ds: str, input_format: str, output_format: str, locale: str | None = None) -> str:
    dates = importlib.import_module("babel.dates")
    return str(dates.format_datetime(datetime.strptime(str(ds), input_format), output_format, locale=locale or "en_US"))


def datetime_diff_for_humans(dt: datetime, since: datetime | None = None) -> str:
    return pendulum.instance(dt).diff_for_humans(pendulum.instance(since) if since else None)


def __getattr__(name: str) -> Any:
    if name == "yaml":
        return importlib.import_module(name)
    if name == "hive":
        return importlib.import_module("airflow.providers.apache.hive.macros.hive")
    for plugin in plugins() if not name.startswith("_") else ():
        if plugin.name == name:
            return SimpleNamespace(**{macro.__name__: macro for macro in plugin.macros})
    raise AttributeError(f"There is no macro, and no plugin, named {name!r}.")
