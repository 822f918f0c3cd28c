"""`conf`: a project's environment variables, then its airflow.cfg, then the defaults."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from airflow.exceptions import AirflowConfigException
from airflow.utils.module_loading import import_string
from airflow.utils.types import NOTSET
from dagyard_core import airflow_settings, sandbox_paths, wire
from dagyard_core.airflow_settings import OBEYED, RENAMED, Name

AIRFLOW_HOME = sandbox_paths.HOME
DIALECT = int(os.environ.get("DAGYARD_DIALECT", "2"))
# Libraries act on these, so they say what is so here whatever a project's file says of its old home.
_FACTS = {
    ("core", "airflow_home"): AIRFLOW_HOME,
    ("core", "executor"): "CeleryExecutor",
    ("core", "xcom_backend"): "airflow.models.xcom.BaseXCom",
    ("logging", "base_log_folder"): f"{AIRFLOW_HOME}/logs",
    ("webserver", "base_url"): os.environ.get("DAGYARD_URL", ""),
}
_DEFAULTS = {
    **{name: (DIALECT == 3 and each.in_airflow_3) or each.default for name, each in OBEYED.items()},
    ("core", "dagbag_import_timeout"): "30",
    ("core", "hide_sensitive_var_conn_fields"): "True",
    ("core", "killed_task_cleanup_time"): str(wire.GRACE_SECONDS),
    ("core", "load_examples"): "False",
    ("core", "max_map_length"): "100000",
    ("core", "security"): "",
    ("core", "unit_test_mode"): "False",
    ("email", "email_conn_id"): "smtp_default",
    ("kubernetes_executor", "namespace"): "default",
    ("kubernetes_executor", "worker_container_repository"): "",
    ("kubernetes_executor", "worker_container_tag"): "",
    ("logging", "remote_logging"): "False",
    ("operators", "default_cpus"): "1",
    ("scheduler", "child_process_log_directory"): f"{AIRFLOW_HOME}/logs/scheduler",
    ("smtp", "smtp_mail_from"): "airflow@example.com",
    ("smtp", "smtp_host"): "localhost",
    ("smtp", "smtp_port"): "25",
    ("smtp", "smtp_ssl"): "False",
    ("smtp", "smtp_starttls"): "True",
    ("webserver", "dag_default_view"): "grid",
    ("webserver", "dag_orientation"): "LR",
    ("webserver", "rbac"): "True",
    ("webserver", "web_server_host"): "0.0.0.0",
    ("webserver", "web_server_port"): "8080",
    ("webserver", "default_ui_timezone"): "UTC",
}


def _from_file() -> dict[Name, str]:
    name = os.environ.get("DAGYARD_CONFIG")
    return (
        airflow_settings.from_file(Path(sandbox_paths.SOURCE, name).read_text("utf-8-sig", "replace")) if name else {}
    )


class AirflowConfigParser:
    def __init__(self) -> None:
        self._stored = _from_file() | airflow_settings.from_environment(os.environ)

    def get(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        name = RENAMED.get((section.lower(), key.lower()), (section.lower(), key.lower()))
        variable = f"AIRFLOW__{name[0].replace('.', '_')}__{name[1]}".upper()
        for value in (_FACTS.get(name), os.environ.get(variable), self._stored.get(name), _DEFAULTS.get(name)):
            if value is not None:
                return value
        if fallback is not NOTSET:
            return fallback
        from airflow.providers_manager import ProvidersManager

        if name not in (declared := ProvidersManager().default_settings):
            raise AirflowConfigException(f"There is no setting {key!r} in the section {section!r}.")
        return declared[name]

    get_mandatory_value = get

    def obeyed(self, section: str, key: str) -> Any:
        """One of the settings that Dagyard acts on, as its own type."""
        text = self.get(section, key).strip() or _DEFAULTS[section, key]
        return OBEYED[section, key].read(text) if text else None

    def set(self, section: str, option: str, value: str) -> None:
        self._stored[section.lower(), option.lower()] = value

    def has_option(self, section: str, option: str, **_: Any) -> bool:
        return self.get(section, option, None) is not None

    def getsection(self, section: str) -> dict[str, Any] | None:
        return {key: self.get(part, key) for part, key in _DEFAULTS | self._stored | _FACTS if part == section} or None

    __getitem__ = getsection

    def has_section(self, section: str) -> bool:
        return self.getsection(section) is not None

    def as_dict(self, **_: Any) -> dict[str, Any]:
        return {section: self.getsection(section) for section, _ in _DEFAULTS | self._stored}

    def getboolean(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> bool:
        return airflow_settings.boolean(str(self.get(section, key, fallback) or False))

    def getint(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> int:
        return int(self.get(section, key, fallback))

    def getfloat(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> float:
        return float(self.get(section, key, fallback))

    def getjson(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        return json.loads(text) if (text := self.get(section, key, None)) else fallback

    def getlist(self, section: str, key: str, delimiter: str = ",", fallback: Any = None, **_: Any) -> Any:
        return [part.strip() for part in text.split(delimiter)] if (text := self.get(section, key, None)) else fallback

    def getimport(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        return import_string(name) if (name := self.get(section, key, fallback)) else None

    def __repr__(self) -> str:
        return "<Airflow configuration>"


conf = AirflowConfigParser()
get, getboolean, getint, getfloat, has_option = conf.get, conf.getboolean, conf.getint, conf.getfloat, conf.has_option


def get_airflow_home() -> str:
    return AIRFLOW_HOME
