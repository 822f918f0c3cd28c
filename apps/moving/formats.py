"""Reading the files in which Airflow and its tools keep Variables, Connections, pools and environment variables."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from dotenv.parser import parse_stream

from dagyard.api import load_json
from dagyard.errors import InvalidError, TooLargeError
from dagyard_core import connections
from dagyard_core.limits import MB

KINDS = ("variables", "connections", "pools", "environment")
MOST_BYTES = 20 * MB
_MOST_YAML_BYTES = MB
_MOST_ITEMS = {"environment": 1000}
_MOST_OF_ANY = 10_000
_ASTRO = {
    "connections": (
        "conn_id",
        {f"conn_{name}": name for name in ("host", "schema", "login", "password", "port", "extra", "uri")}
        | {"conn_type": "conn_type"},
    ),
    "pools": ("pool_name", {"pool_slot": "slots", "pool_description": "description"}),
    "variables": ("variable_name", {"variable_value": "value"}),
}


class Item(NamedTuple):
    kind: str
    name: str
    fields: dict[str, Any]
    problem: str = ""


class _Scalar(str):
    """What YAML would take for a number or a truth value. As a password, 0123 is not 83."""

    __slots__ = ("value",)
    value: Any


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Aliases of aliases can stand for far more than the file holds."""
        node: Any = super().compose_node(parent, index)
        if id(node) not in self._sizes:
            parts = [] if node.id == "scalar" else node.value if node.id == "sequence" else sum(node.value, ())
            self._sizes[id(node)] = 1 + len(node.value) + sum(self._sizes.get(id(part), MOST_BYTES) for part in parts)
        if self._sizes[id(node)] > 4 * _MOST_YAML_BYTES:
            raise TooLargeError("The file's aliases stand for too much.")
        return node

    def as_typed(self, node: Any) -> _Scalar:
        scalar = _Scalar(node.value)
        is_plain = re.fullmatch(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?|(?i:true|false)", node.value)
        scalar.value = json.loads(node.value.lower()) if is_plain else node.value
        return scalar


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.as_typed)


def _native(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _native(each) for key, each in value.items()}
    return (
        list(map(_native, value)) if isinstance(value, list) else value.value if isinstance(value, _Scalar) else value
    )


def _text(value: Any, indent: int | None = None) -> str:
    return str(value) if isinstance(value, str) else json.dumps(_native(value), indent=indent, ensure_ascii=False)


def _yaml(text: str) -> Any:
    if len(text) > _MOST_YAML_BYTES:
        raise TooLargeError(f"A YAML file may have {_MOST_YAML_BYTES // MB} MB. Export it as JSON.")
    try:
        json.dumps(document := yaml.load(text, _Loader), ensure_ascii=False).encode()
    except yaml.MarkedYAMLError as error:  # Its own message would quote the line, which may hold a password.
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InvalidError(f"The file is not valid YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, TypeError, ValueError):
        raise InvalidError("The file is not YAML that holds only text, numbers, lists and mappings.") from None
    return document


def _connection(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        value = json.loads(value) if value.lstrip().startswith("{") else {"uri": value}
    given = {
        name: each for name, each in dict(value).items() if each is not None and name not in ("conn_id", "team_name")
    }
    if "extra_dejson" in given:
        given["extra"] = given.pop("extra_dejson")
    fields = connections.from_uri(str(uri)) if (uri := given.pop("uri", None)) else {}
    fields |= {name: _text(each) for name, each in given.items() if each != "" or name not in ("port", *fields)}
    return fields | {"conn_type": fields.get("conn_type") or "generic"}


def _fields(kind: str, value: Any) -> dict[str, Any]:
    if kind == "connections":
        return _connection(value)
    if kind == "pools":
        return {name: _native(each) for name, each in dict(value).items() if name != "team_name"}
    # Airflow 3 exports a description beside the value.
    fields = value if isinstance(value, dict) and value.keys() == {"value", "description"} else {"value": value}
    if not isinstance(fields.get("description") or "", str):
        fields = {"value": value}
    return fields | {"value": _text(fields["value"], indent=2)}


def _item(kind: str, name: Any, value: Any) -> Item:
    try:
        return Item(kind, str(name), _fields(kind, value))
    except (TypeError, ValueError, RecursionError) as error:
        return Item(kind, str(name), {}, str(error) if "URI" in str(error) else "It is not a mapping of fields.")


def _astro(settings: dict[str, Any]) -> Iterator[Item]:
    """airflow_settings.yaml. Its template comes with an unnamed entry of each kind."""
    for kind, (name, fields) in _ASTRO.items():
        entries = settings.get(kind) or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InvalidError(f"Under “airflow”, “{kind}” must be a list whose entries each have a {name}.")
        for number, entry in enumerate(entries, 1):
            if not entry.get(name):
                if any(value for key, value in entry.items() if key != "conn_extra"):
                    yield Item(kind, f"entry {number}", {}, f"It has no {name}.")
            elif unknown := sorted(map(str, entry.keys() - {name, *fields})):
                yield Item(kind, str(entry[name]), {}, f"It has the unknown field {unknown[0]}.")
            elif kind == "variables":
                value = entry.get("variable_value")
                yield Item(kind, str(entry[name]), {"value": "" if value is None else _text(value)})
            else:
                yield _item(kind, entry[name], {fields[key]: value for key, value in entry.items() if key != name})


def _kind_of(document: dict[str, Any], file_name: str) -> str:
    values = [each if isinstance(each, dict) else {} for each in document.values()]
    if re.search(r"(?<![a-z])var(iable)?s?(?![a-z])", file_name.lower()):
        return "variables"
    if all("conn_type" in each or each.keys() == {"uri"} for each in values) or "connection" in file_name.lower():
        return "connections"
    return "pools" if all("slots" in each for each in values) else "variables"


def _unquoted(value: str) -> str:
    """`airflow connections export` writes JSON bare, so a # in that starts no comment."""
    return value if value.startswith("{") else next(parse_stream(io.StringIO(f"name={value}"))).value or ""


def _lines(text: str, kind: str) -> list[Item]:
    pairs = [line.partition("=")[::2] for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    exported = [
        _item("connections", name.strip(), _unquoted(value.strip())) for name, value in pairs[: _MOST_OF_ANY + 1]
    ]
    is_export = any(
        re.fullmatch(r"[\w.-]*[a-z][\w.-]*(?<!_url)(?<!_uri)(?<!_proxy)", item.name[:250]) for item in exported
    )
    if kind == "connections" or (not kind and is_export and not any(item.problem for item in exported)):
        return exported
    items = []
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.key and binding.value is None):
            blank = len(re.match(r"\s*", binding.original.string)[0].split("\n")) - 1  # type: ignore[index]
            raise InvalidError(
                f"Line {binding.original.line + blank} is not of the form NAME=value, or leaves a quote open."
            )
        if binding.key:
            items.append(Item(kind or "environment", binding.key, {"value": binding.value}))
    return items


def _items(text: str, file_name: str, kind: str) -> list[Item]:
    first = next((line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")), "")
    if re.match(r"(export\s+)?[\w.-]+\s*=", first) or file_name.lower().endswith(".env"):
        return _lines(text, kind)
    is_json = file_name.lower().endswith(".json") or (first.startswith("{") and not re.search(r"\.ya?ml$", file_name))
    document = load_json(text, "The file") if is_json else _yaml(text)
    if not isinstance(document, dict):
        raise InvalidError("The file is not one of Airflow's exports, an airflow_settings.yaml or a .env file.")
    if (
        document.keys() == {"airflow"}
        and isinstance(inner := document["airflow"], dict)
        and inner.keys() & _ASTRO.keys()
    ):
        return list(_astro(inner))
    if not is_json and not kind and _kind_of(document, "") == "variables" and "var" not in file_name.lower():
        raise InvalidError(
            "The YAML has no “airflow” at its top, and not every entry is a Connection. Say what it holds."
        )
    kind = kind or _kind_of(document, file_name)
    return [_item(kind, name, value) for name, value in document.items()]


def read(content: bytes, file_name: str, kind: str = "") -> list[Item]:
    """With no kind, it is told from the file. Of two items with one name, the later counts."""
    if len(content) > MOST_BYTES:
        raise TooLargeError(f"The file is larger than {MOST_BYTES // MB} MB.")
    try:
        text = content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
    except UnicodeError:
        raise InvalidError("The file is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None
    if not text.strip() or not (items := list({item[:2]: item for item in _items(text, file_name, kind)}.values())):
        raise InvalidError("The file holds nothing to import.")
    if len(items) > (most := _MOST_ITEMS.get(items[0].kind, _MOST_OF_ANY)):
        raise TooLargeError(f"The file has more than {most:,} entries.")
    return items
