"""Airflow's OpenAPI files, taken from its wheels."""

import functools
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import yaml

from dagyard import config

_SOURCES = {
    1: ("apache-airflow==2.11.2", "airflow/api_connexion/openapi/v1.yaml"),
    2: ("apache-airflow-core==3.4.1", "airflow/api_fastapi/core_api/openapi/v2-rest-api-generated.yaml"),
}
_METHODS = ("get", "post", "put", "patch", "delete")


@functools.cache
def _text(api):
    release, member = _SOURCES[api]
    if not (kept := config.cache_folder() / f"openapi-{release}.json").exists():
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            download = "pip", "download", "--quiet", "--no-deps", "--ignore-requires-python", "--only-binary=:all:"
            subprocess.run([sys.executable, "-m", *download, "--dest", folder, release], check=True)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                (draft := Path(folder, "draft")).write_text(json.dumps(yaml.safe_load(wheel.read(member)), default=str))
            draft.rename(kept)
    return kept.read_text()


def specification(api):
    return json.loads(_text(api))


def with_ones(path):
    """Below the API's root, and with a 1 for each parameter."""
    return re.sub(r"{\w+}", "1", path.removeprefix("/api/v2"))


def operations(api):
    paths = specification(api)["paths"]
    return {(method.upper(), with_ones(path)) for path in paths for method in paths[path] if method in _METHODS}
