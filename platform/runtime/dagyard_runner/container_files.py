"""Reading the set-up that a project's Dockerfile, compose file, packages.txt and .env describe. Nothing is run."""

from __future__ import annotations

import io
import json
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow import settings
from dagyard_core import airflow_settings, sandbox_paths, wire
from dagyard_runner.text import printable

_PYTHONS = ("3.10", "3.11", "3.12", "3.13")
# Debian's names, and conda-forge's for the same programs.
_PROGRAMS = {
    **{name: name for name in "curl ffmpeg git graphviz jq nodejs pandoc r-base rsync unzip wget zip".split()},  # noqa: SIM905
    r"(default-)?(mysql|mariadb)-client.*": "mysql-client",
    r"default-j(re|dk).*": "openjdk=17",
    r"openjdk-(\d+)-j(?:re|dk).*": r"openjdk=\1",
    r"postgresql-client.*": "postgresql",
    r"p7zip.*": "p7zip",
    "gdal-bin": "gdal",
    "openssh-client": "openssh",
    "poppler-utils": "poppler",
    "sqlite3": "sqlite",
    "tesseract-ocr": "tesseract",
}
# Those that concern only the containers, or Airflow's own servers.
_NOT_FOR_TASKS = re.compile(
    r"_AIRFLOW_.*|AIRFLOW_(HOME|UID|GID|CONFIG|PROJ_DIR|VERSION|IMAGE_NAME|USER_HOME)|JAVA_HOME|DEBIAN_FRONTEND|TERM|LANG.*|LC_.*"
    r"|DUMB_INIT_SETSID|CONNECTION_CHECK_MAX_COUNT|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|_VERSION)|PIP_.*|UV_.*|EXECUTOR|LOAD_EX"
)
_OWN_SERVERS = (
    "api",
    "api_auth",
    "celery",
    "database",
    "dag_processor",
    "fab",
    "logging",
    "scheduler",
    "webserver",
    "core",
)
_HOMES = (sandbox_paths.HOME, "/usr/local/airflow")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")


def _text(path: Path) -> str:
    content = path.read_bytes()[:1_000_000]
    return content.decode(json.detect_encoding(content), errors="replace")


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return text.split()


class _Reader:
    def __init__(self, installed: list[str]) -> None:
        self.setup, self.source, self._installed = (
            wire.ContainerSetup(),
            "",
            {os.path.basename(each) for each in installed},
        )
        self._known = {"AIRFLOW_HOME": sandbox_paths.HOME, "PYTHONPATH": "", "PATH": ""}

    def expand(self, text: str) -> str:
        return _VARIABLE.sub(
            lambda match: self._known.get(match[1] or match[3], match[0] if match[2] is None else match[2]), text
        )

    def skip(self, what: str) -> None:
        if (line := printable(f"{self.source}: {what}", 300)) not in self.setup.not_applied:
            self.setup.not_applied.append(line)

    def image(self, name: str) -> None:
        if version := re.search(r"airflow[\w-]*:(?:slim-)?v?([123])\.", name):
            self.setup = replace(self.setup, dialect=(3 if version[1] == "3" else 2, self.source))
        elif version := re.search(r"(astro-)?runtime:\d", name):  # Astronomer's old images hold Airflow 2.
            self.setup = replace(self.setup, dialect=(2 if version[1] else 3, self.source))
        if python := re.search(r"python[:-]?(3\.\d+)", name):
            is_older = int(python[1][2:]) < 10
            self.setup = replace(
                self.setup,
                python=(python[1] if python[1] in _PYTHONS else _PYTHONS[0 if is_older else -1], self.source),
            )
            if python[1] not in _PYTHONS:
                self.skip(f"Python {python[1]}. Dagyard has {_PYTHONS[0]} to {_PYTHONS[-1]}.")

    def variable(self, name: str, value: str) -> None:
        self._known[name] = value = self.expand(value)
        setting = next(iter(airflow_settings.from_environment({name: value})), None)
        if name == "_PIP_ADDITIONAL_REQUIREMENTS":
            self._pip([] if "$" in value else _words(value))
        elif _VARIABLE.fullmatch(value) or "${" in value:
            self.skip(f"{name}, whose value comes from outside the file")
        elif _NOT_FOR_TASKS.fullmatch(name) or (
            setting and setting[0] in _OWN_SERVERS and airflow_settings.ignored([setting])
        ):
            self.skip(name)
        elif value := value.strip(":") if name.endswith("PATH") else value:
            self.setup.environment[name] = printable(value, 100_000), self.source

    def _pip(self, words: list[str]) -> None:
        from packaging.requirements import InvalidRequirement, Requirement

        arguments = iter(words)
        for word in arguments:
            if word in ("-r", "--requirement"):
                if os.path.basename(file := next(arguments, "")) not in self._installed:
                    self.skip(f"pip install -r {file}. Name it as the project's requirements file.")
            elif word in ("-c", "--constraint", "-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-e"):
                self.skip(f"pip's {word} {re.sub('//.*@', '//', next(arguments, ''))}")
            elif not word.startswith("-"):
                try:
                    wanted = Requirement(re.sub(r"==\$.*", "", word))
                except InvalidRequirement:
                    self.skip(f"pip install {re.sub('//.*@', '//', word)}")
                    continue
                if wanted.name not in ("pip", "setuptools", "wheel", "uv", "apache-airflow") or wanted.extras:
                    self.setup.packages[str(wanted)] = self.source

    def programs(self, words: list[str]) -> None:
        for word in (word.partition("=")[0] for word in words if not word.startswith("-")):
            for pattern, program in _PROGRAMS.items():
                if match := re.fullmatch(pattern, word):
                    self.setup.programs[match.expand(program)] = self.source
                    break
            else:
                self.skip(f"the system package {word}")

    def _run(self, script: str) -> None:
        for words in map(_words, re.split(r"&&|\|\||;(?![^\"']*[\"'])", self.expand(script))):
            words = [word for word in words if word != "sudo" and not word.startswith("--mount")]
            before, after = (
                (words[: words.index("install")], words[words.index("install") + 1 :])
                if "install" in words
                else (words, [])
            )
            if after and {"pip", "pip3"} & {os.path.basename(word) for word in before}:
                self._pip(after)
            elif after and {"apt", "apt-get"} & {*before}:
                self.programs(after)
            elif {"venv", "virtualenv"} & {*words}:
                self.skip(f"the virtual environment {words[-1]}. Its programs will be on the PATH, not in that folder.")
            elif words and words[0] not in ("apt", "apt-get", "rm", "set", "source", ".", "deactivate"):
                self.skip(f"RUN {words[0]} …")  # Its arguments may hold a secret.

    def dockerfile(self, path: Path) -> None:
        lines = (line for line in _text(path).splitlines() if not line.lstrip().startswith("#"))
        for line in re.sub(r"\\[ \t]*\n", " ", "\n".join(lines)).splitlines():
            instruction, rest = [*line.split(None, 1), "", ""][:2]
            words = _words(rest)
            match instruction.upper():
                case "FROM":
                    self.image(self.expand(rest))
                case "ARG" if words and "=" in words[0]:
                    self._known[words[0].partition("=")[0]] = self.expand(words[0].partition("=")[2])
                case "ENV" if words:
                    pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
                    for name, _, value in (pair.partition("=") for pair in pairs):
                        self.variable(name, value)
                case "RUN":
                    self._run(rest)
                case "COPY" | "ADD" | "ENTRYPOINT" | "CMD":
                    self.skip(line.strip() if instruction.upper() in ("COPY", "ADD") else instruction)

    def dotenv(self, path: Path) -> None:
        from dotenv import dotenv_values

        for name, value in dotenv_values(stream=io.StringIO(_text(path)), interpolate=False).items():
            self.variable(name, value or "")

    def astro(self, path: Path) -> None:
        self.skip("its Variables, Connections and pools. Give the file to the Import page.")

    def compose(self, path: Path) -> None:
        import yaml

        # Every scalar as text, as Compose has them. This loader leaves the merging of `<<` to us.
        for name, service in _merged(_merged(yaml.load(_text(path), yaml.BaseLoader)).get("services")).items():
            service = _merged(service)
            variables = service.get("environment") or {}
            if isinstance(variables, list):
                variables = dict(str(each).partition("=")[::2] for each in variables)
            variables = _merged(variables)
            if "airflow" in f"{name} {service.get('image')} {[*variables]}".lower() and "postgres" not in name:
                self.image(self.expand(str(service.get("image"))))
                for volume in (each for each in service.get("volumes") or () if isinstance(each, str)):
                    source, _, target = self.expand(volume).partition(":")
                    if os.path.split(target.partition(":")[0].rstrip("/")) not in [
                        (home, Path(source).name) for home in _HOMES
                    ]:
                        self.skip(f"the volume {volume}")
                for key, value in variables.items():
                    self.variable(key, str(value))
            else:
                self.setup.services.append(printable(name))
                self.skip(f"the service {name}")


def _merged(node: Any) -> dict[str, Any]:
    if not isinstance(node, dict):
        return {}
    bases = node.get("<<", [])
    merged: dict[str, Any] = {}
    for base in reversed(bases if isinstance(bases, list) else [bases]):
        merged |= _merged(base)
    return merged | {key: value for key, value in node.items() if key != "<<"}


def _found() -> Iterator[tuple[str, Path]]:
    """In the DAG folder and each one above it. A later file has the last word, as it has in Docker."""
    dags = Path(os.path.relpath(settings.DAGS_FOLDER, sandbox_paths.HOME))
    folders = [
        Path(sandbox_paths.SOURCE, folder, inner)
        for folder in (*reversed(dags.parents), dags)
        for inner in ("", "docker")
    ]
    paths = [path for folder in folders if folder.is_dir() for path in sorted(folder.iterdir()) if path.is_file()]
    for kind, pattern in {
        "dockerfile": r"(dockerfile|containerfile)([.-]airflow)?|airflow\.dockerfile",
        "packages": r"packages\.txt",
        "dotenv": r"\.env",
        "astro": r"airflow_settings\.ya?ml",
        "compose": r"(docker-)?compose([.-]airflow)?\.ya?ml",
    }.items():
        yield from ((kind, path) for path in paths if re.fullmatch(pattern, path.name.lower()))


def read(installed: list[str]) -> wire.ContainerSetup:
    """`installed` are the requirements files that the project uses already."""
    reader = _Reader(installed)
    for kind, path in _found():
        reader.source = printable(str(path.relative_to(sandbox_paths.SOURCE)))
        try:
            reader.programs(_words(_text(path))) if kind == "packages" else getattr(reader, kind)(path)
        except Exception as error:
            reader.skip(f"it could not be read ({type(error).__name__})")
    return reader.setup
