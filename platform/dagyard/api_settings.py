"""The REST API's part of Django's settings."""

from __future__ import annotations

from typing import Any

APPS = ["apps.airflow_api"]
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["apps.accounts.authentication.TokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "UNICODE_JSON": False,  # A task's text may hold a lone surrogate, which only an escape can carry.
    "DEFAULT_PARSER_CLASSES": ["dagyard.api.StrictJSONParser"],
    "EXCEPTION_HANDLER": "dagyard.api.handle_exception",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS: dict[str, Any] = {}
