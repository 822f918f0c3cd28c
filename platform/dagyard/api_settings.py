"""The REST API's part of Django's settings."""

from __future__ import annotations

from typing import Any

APPS = ["apps.airflow_api", "drf_spectacular_sidecar"]  # The second holds only static files.
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["apps.accounts.authentication.TokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "UNICODE_JSON": False,  # A task's text may hold a lone surrogate, which only an escape can carry.
    "DEFAULT_PARSER_CLASSES": ["dagyard.api.StrictJSONParser"],
    "EXCEPTION_HANDLER": "dagyard.api.handle_exception",
    "DEFAULT_SCHEMA_CLASS": "dagyard.openapi.DeclaredSchema",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS: dict[str, Any] = {
    "TITLE": "Dagyard",
    "VERSION": "1",
    "DESCRIPTION": "Organizations, projects, deployments and their settings. For DAGs, runs, tasks, Variables, "
    "Connections and pools, each project serves Airflow's own API at `/airflow/{org}/{project}/api/v1` and `v2`.",
    "OAS_VERSION": "3.1.0",
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    "PREPROCESSING_HOOKS": ["dagyard.openapi.own_endpoints"],
    "POSTPROCESSING_HOOKS": ["dagyard.openapi.close_bodies"],
}
