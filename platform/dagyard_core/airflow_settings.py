"""Those of Airflow's settings that Dagyard obeys. Code can read the others, and they change nothing."""

from __future__ import annotations

import configparser
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from dagyard_core import limits

Name = tuple[str, str]  # A section and a key.


def boolean(text: str) -> bool:
    if (word := text.partition("#")[0].strip().lower()) not in ("1", "t", "true", "0", "f", "false"):
        raise ValueError("it must be True or False")
    return word in ("1", "t", "true")


def _number(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.0*)?", text) or float(text) > limits.INTEGER:
        raise ValueError(f"it must be a whole number, up to {limits.INTEGER}")
    return int(float(text))


def _zone(text: str) -> str:
    try:
        return ZoneInfo("UTC" if text.lower() in ("utc", "system") else text).key
    except (KeyError, OSError, ValueError):
        raise ValueError("it must name a time zone, such as Europe/Paris") from None


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"it must be one of {', '.join(choices)}")
        return text.lower()

    return choose


class Setting(NamedTuple):
    read: Callable[[str], Any]
    default: str
    in_airflow_3: str | None = None  # If its default is another there.


OBEYED: dict[Name, Setting] = {
    ("core", "dag_discovery_safe_mode"): Setting(boolean, "True"),
    ("core", "dag_ignore_file_syntax"): Setting(_one_of("regexp", "glob"), "regexp", "glob"),
    ("core", "dag_run_conf_overrides_params"): Setting(boolean, "True"),
    ("core", "dags_are_paused_at_creation"): Setting(boolean, "True"),
    ("core", "default_task_execution_timeout"): Setting(_number, ""),
    ("core", "default_task_retries"): Setting(_number, "0"),
    ("core", "default_task_retry_delay"): Setting(_number, "300"),
    ("core", "default_task_weight_rule"): Setting(_one_of("downstream", "upstream", "absolute"), "downstream"),
    ("core", "default_timezone"): Setting(_zone, "utc"),
    ("core", "enable_xcom_pickling"): Setting(boolean, "False"),
    ("core", "max_active_runs_per_dag"): Setting(_number, "16"),
    ("core", "max_active_tasks_per_dag"): Setting(_number, "16"),
    ("core", "max_consecutive_failed_dag_runs_per_dag"): Setting(_number, "0"),
    ("core", "parallelism"): Setting(_number, "0"),
    ("logging", "logging_level"): Setting(_one_of("debug", "info", "warn", "warning", "error", "critical"), "INFO"),
    ("operators", "allow_illegal_arguments"): Setting(boolean, "False"),
    ("operators", "default_deferrable"): Setting(boolean, "False"),
    ("operators", "default_owner"): Setting(str, "airflow"),
    ("operators", "default_queue"): Setting(str, "default"),
    ("scheduler", "catchup_by_default"): Setting(boolean, "True", "False"),
    ("scheduler", "create_cron_data_intervals"): Setting(boolean, "True", "False"),
    ("scheduler", "create_delta_data_intervals"): Setting(boolean, "True", "False"),
    ("secrets", "backend"): Setting(str, ""),
    ("secrets", "backend_kwargs"): Setting(json.loads, ""),
    ("sensors", "default_timeout"): Setting(_number, "604800"),
}
RENAMED: dict[Name, Name] = {
    ("core", "dag_concurrency"): ("core", "max_active_tasks_per_dag"),
    ("core", "logging_level"): ("logging", "logging_level"),
    ("core", "base_log_folder"): ("logging", "base_log_folder"),
    ("celery", "default_queue"): ("operators", "default_queue"),
    ("api", "base_url"): ("webserver", "base_url"),
}


def from_environment(variables: Mapping[str, str]) -> dict[Name, str]:
    found = {}
    for variable, value in variables.items():
        if variable.startswith("AIRFLOW__") and len(parts := variable.lower().split("__", 2)) == 3:
            found[RENAMED.get((parts[1], parts[2]), (parts[1], parts[2]))] = value
    return found


def from_file(text: str) -> dict[Name, str]:
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    try:
        parser.read_string(text, "airflow.cfg")
    except configparser.Error as error:
        raise ValueError(str(error)) from None
    return {
        RENAMED.get((section.lower(), key), (section.lower(), key)): (value or "").replace("%%", "%")
        for section in parser.sections()
        for key, value in parser.items(section)
    }


def check(settings: Mapping[Name, str]) -> None:
    for (section, key), text in settings.items():
        if (section, key) in OBEYED and text.strip():
            try:
                OBEYED[section, key].read(text.strip())
            except ValueError as error:
                raise ValueError(f"[{section}] {key} is not valid: {error}.") from None


def ignored(names: Iterable[Name]) -> list[str]:
    return sorted(f"[{section}] {key}" for section, key in names if (section, key) not in OBEYED)
