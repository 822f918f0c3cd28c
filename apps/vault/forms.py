"""A form for each type of Connection, with the names that its provider's docs use."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from django import forms

from apps.vault.editing import Json
from dagyard.errors import InvalidError
from dagyard.forms import optional_text
from dagyard_core import connections
from dagyard_core.masking import is_secret_name


class Kind(NamedTuple):
    label: str
    fields: dict[str, str]  # Labels, by the Connection's own fields.
    extras: dict[str, str] = {}
    port: int | None = None


_SERVER = {"host": "Host", "port": "Port", "login": "User", "password": "Password"}
_DATABASE = _SERVER | {"schema": "Database"}
_SSH_KEYS = {"private_key": "Private key", "private_key_passphrase": "Its passphrase", "host_key": "The server’s key"}
OTHER = Kind("Another type", _SERVER | {"schema": "Schema"})
KINDS = {
    "postgres": Kind("PostgreSQL", _DATABASE, {"sslmode": "SSL mode"}, 5432),
    "mysql": Kind("MySQL", _DATABASE, port=3306),
    "mssql": Kind("SQL Server", _DATABASE, port=1433),
    "redshift": Kind("Redshift", _DATABASE, port=5439),
    "snowflake": Kind(
        "Snowflake",
        {"login": "User", "password": "Password, or the key’s passphrase", "schema": "Schema"},
        {
            "account": "Account",
            "warehouse": "Warehouse",
            "database": "Database",
            "role": "Role",
            "private_key_content": "Private key",
        },
    ),
    "databricks": Kind("Databricks", {"host": "Workspace URL", "password": "Token"}, {"http_path": "HTTP path"}),
    "aws": Kind(
        "Amazon Web Services",
        {"login": "Access key id", "password": "Secret access key"},
        {"region_name": "Region", "role_arn": "Role to assume", "endpoint_url": "Endpoint"},
    ),
    "google_cloud_platform": Kind("Google Cloud", {}, {"project": "Project", "keyfile_dict": "Key, as JSON"}),
    "http": Kind("HTTP", _SERVER | {"host": "Host or base URL", "schema": "Scheme"}),
    "slackwebhook": Kind("Slack webhook", {"password": "Webhook URL"}),
    "smtp": Kind("SMTP", _SERVER, {"from_email": "Sender"}, 465),
    "ssh": Kind("SSH", _SERVER, _SSH_KEYS, 22),
    "sftp": Kind("SFTP", _SERVER, _SSH_KEYS, 22),
}
_LONG = ("private_key", "private_key_content", "keyfile_dict")
_MOST = 1_000_000


def _unix(text: str) -> str:
    """A browser sends every line end as CR LF."""
    return text.replace("\r\n", "\n")


class VariableForm(forms.Form):
    key = forms.CharField(label="Name", max_length=250)
    value = forms.CharField(required=False, strip=False, widget=forms.Textarea({"rows": 6, "autocomplete": "off"}))
    description = optional_text("Description", "", 5000)
    is_secret = forms.BooleanField(label="Secret: never show it again, and mask it in logs", required=False)

    def body(self) -> Json:
        return self.cleaned_data | {"value": _unix(self.cleaned_data["value"])}


class ConnectionForm(forms.Form):
    """A field that the type does not use is still shown if it has a value, so that an edit loses nothing."""

    connection_id = forms.CharField(label="Id", max_length=250)

    def __init__(self, data: Any, conn_type: str, shown: Json) -> None:
        self.conn_type, self.kind = conn_type, KINDS.get(conn_type, OTHER)
        kind, rest = self.kind, connections.extras(shown.get("extra"))
        self.extras = kind.extras | (
            {connections.TUNNEL: "Through the SSH Connection"} if "port" in kind.fields else {}
        )
        self.extras = {name: label for name, label in self.extras.items() if isinstance(rest.get(name, ""), str)}
        own = {f"extra_{name}": rest.pop(name) for name in self.extras if name in rest}
        extra = (json.dumps(rest, indent=2) if rest else "") if own or rest else shown.get("extra")
        super().__init__(data, initial={"port": kind.port} | shown | own | {"extra": extra})
        if kind is OTHER:
            self.fields["conn_type"] = forms.CharField(
                label="Its type", max_length=250, help_text="As Airflow names it."
            )
        for name, label in (
            kind.fields | {name: each for name, each in OTHER.fields.items() if shown.get(name)} | kind.fields
        ).items():
            self.fields[name] = self._field(name, label)
        for name, label in self.extras.items():
            self.fields[f"extra_{name}"] = self._field(name, label)
        self.fields["extra"] = optional_text("Other extras", "A JSON object.", _MOST, rows=3)
        self.fields["description"] = optional_text("Description", "", 5000)

    @staticmethod
    def _field(name: str, label: str) -> forms.Field:
        if name == "port":
            return forms.IntegerField(label=label, required=False, min_value=0, max_value=65535)
        if is_secret_name(name) and name not in _LONG:
            widget = forms.PasswordInput({"autocomplete": "new-password"}, render_value=True)
            return forms.CharField(label=label, required=False, strip=False, widget=widget)
        hint = "Its id. The host and port above are then as that server sees them." * (name == connections.TUNNEL)
        return optional_text(label, hint, _MOST, rows=3 * (name in _LONG))

    def body(self) -> Json:
        fields = {name: None if value == "" else value for name, value in self.cleaned_data.items()}
        if own := {name: _unix(text) for name in self.extras if (text := fields.pop(f"extra_{name}"))}:
            try:
                fields["extra"] = json.dumps(json.loads(fields["extra"] or "{}") | own)
            except (ValueError, TypeError, RecursionError):
                raise InvalidError("The other extras must be a JSON object.") from None
        return {"conn_type": self.conn_type} | fields | {"description": fields["description"] or ""}
