"""Where things are on this machine, and the operator's settings. Nothing here imports Django."""

from __future__ import annotations

import base64
import fcntl
import hashlib
import json
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagyard import outside
from dagyard.errors import StartError
from dagyard.mail_server import MailServer
from dagyard_core.limits import MB
from dagyard_sandbox.network import Egress

_PACKAGE = Path(__file__).resolve().parent
# Templates, static files, examples and the sandbox's runtime: inside the package in a wheel, else in the checkout.
BUNDLE = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent.parent
_MEMORY_MB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MB
NUMBERS = {
    "DAGYARD_BUILD_TIMEOUT": 1800,
    "DAGYARD_DELETION_DAYS": 7,
    "DAGYARD_GIT_POLL_SECONDS": 60,
    "DAGYARD_IMPORT_TIMEOUT": 30,
    "DAGYARD_LEASE_SECONDS": 20,
    "DAGYARD_MAILS_A_DAY": 2000,
    "DAGYARD_ORGANIZATION_MEMORY_MB": _MEMORY_MB // 2,
    "DAGYARD_ORGANIZATION_SLOTS": 32,
    "DAGYARD_ORGANIZATION_STORAGE_MB": 50_000,
    "DAGYARD_REQUESTS_A_MINUTE": 30_000,
    "DAGYARD_STOP_SECONDS": 30,
    "DAGYARD_TASK_LOG_MB": 1000,
    "DAGYARD_TASK_MEMORY_MB": 4096,
    "DAGYARD_WARM_MEMORY_MB": _MEMORY_MB // 8,
    "DAGYARD_WEB_WORKERS": 1,
    "DAGYARD_WORKER_SLOTS": 256,
}
_LONGEST_SOCKET_FOLDER = 80  # A Unix socket's whole path must fit in 107 bytes.


def _folder(setting: str, xdg: str, default: str) -> Path:
    if chosen := os.environ.get(setting):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get(xdg) or Path.home() / default, "dagyard").resolve()


def cache_folder() -> Path:
    return _folder("DAGYARD_CACHE", "XDG_CACHE_HOME", ".cache")


def number(name: str) -> int:
    text = os.environ.get(name, "").strip() or str(NUMBERS[name])
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise StartError(f"{name} must be a whole number above zero, not {text!r}.")
    return int(text)


def egress() -> Egress:
    try:
        return Egress.parse(os.environ.get("DAGYARD_EGRESS_ALLOW", ""))
    except ValueError as error:
        raise StartError(f"DAGYARD_EGRESS_ALLOW: {error}") from None


@dataclass(frozen=True)
class DataFolder:
    """All that one machine stores. With several, `shared` is the part that each of them mounts."""

    root: Path

    @property
    def shared(self) -> Path:
        return Path(chosen).resolve() if (chosen := os.environ.get("DAGYARD_SHARED")) else self.root

    @property
    def keys_file(self) -> Path:
        return self.shared / "keys.json"

    @classmethod
    def current(cls) -> DataFolder:
        return cls(_folder("DAGYARD_DATA", "XDG_DATA_HOME", ".local/share"))

    @property
    def postgres(self) -> Path:
        return self.root / "postgres"

    @property
    def storage(self) -> Path:
        return self.shared / "storage"

    @property
    def trees(self) -> Path:
        return self.root / "trees"

    @property
    def disks(self) -> Path:
        return self.shared / "disks"

    @property
    def environments(self) -> Path:
        return self.root / "environments"

    @property
    def sockets(self) -> Path:
        # PostgreSQL and its clients read commas and spaces in this path as separators.
        beside = self.root / "sockets"
        if len(os.fsencode(beside)) <= _LONGEST_SOCKET_FOLDER and not set(str(beside)) & set(', "?#%'):
            return beside
        return Path(f"/tmp/dagyard-{hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]}")

    @property
    def redis_socket(self) -> Path:
        return self.sockets / "redis"

    @property
    def url(self) -> str:
        """Where the server last listened."""
        file = self.shared / "url"
        return file.read_text() if file.exists() else "http://127.0.0.1:8080"

    def remember_url(self, url: str) -> None:
        if url != self.url:
            (self.shared / "url").write_text(url)

    def keys(self) -> dict[str, Any]:
        return dict(json.loads(self.keys_file.read_text())) if self.keys_file.exists() else {}

    @contextmanager
    def keys_locked(self) -> Iterator[None]:
        with (self.shared / "keys.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def prepare(self, keys: dict[str, Any] | None = None) -> None:
        """A new folder gets `keys`, or new ones."""
        try:
            for folder in (self.root, self.shared):
                folder.mkdir(parents=True, exist_ok=True)
            if not self.keys():
                self._make_keys(keys or {"secret_key": secrets.token_urlsafe(50), "master_keys": [_new_master_key()]})
            for folder in (self.root, self.shared):
                folder.chmod(0o700)
            self.sockets.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise StartError(
                f"Cannot use {error.filename or self.root} for data: {error.strerror}. Choose another with --data."
            ) from None
        if self.sockets.lstat().st_uid != os.geteuid():
            raise StartError(f"{self.sockets} belongs to another user. Run Dagyard as that user, or remove it.")

    def _make_keys(self, keys: dict[str, Any]) -> None:
        if self.postgres.exists():
            raise StartError(f"{self.root} has a database but no keys.json, which decrypts its secrets. Restore that.")
        others = [name for name in os.listdir(self.shared) if name != "lost+found" and not name.startswith("keys.")]
        if others and not self.keys():  # Another machine may have just begun to use it.
            raise StartError(f"{self.shared} holds other files. Give Dagyard a new or empty folder.")
        with self.keys_locked():
            if not self.keys():
                self._save_keys(keys)

    def add_master_key(self) -> None:
        """The older ones stay, to open what is being read just now, and older backups."""
        keys = self.keys()
        self._save_keys(keys | {"master_keys": [_new_master_key(), *keys["master_keys"]]})

    def _save_keys(self, keys: dict[str, Any]) -> None:
        with tempfile.NamedTemporaryFile("w", prefix="keys.", dir=self.shared, delete=False) as file:
            json.dump(keys, file)
            file.flush()
            os.fsync(file.fileno())
        folder = os.open(self.shared, os.O_RDONLY)
        try:
            os.chown(file.name, os.fstat(folder).st_uid, -1)
            os.rename(file.name, self.keys_file)
            os.fsync(folder)
        finally:
            os.close(folder)


def _new_master_key() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()


def mail_server() -> MailServer | None:
    try:
        url = os.environ.get("DAGYARD_EMAIL_URL", "").strip()
        return MailServer.from_url(url, os.environ.get("DAGYARD_EMAIL_FROM", "").strip()) if url else None
    except ValueError as error:
        raise StartError(f"DAGYARD_EMAIL_URL or DAGYARD_EMAIL_FROM is wrong: {error}.") from None


def public_url() -> str:
    url = os.environ.get("DAGYARD_PUBLIC_URL", "").strip().rstrip("/").lower()
    if url and not re.fullmatch(r"https://[a-z0-9.-]+(:[0-9]{1,5})?", url):
        raise StartError("DAGYARD_PUBLIC_URL must look like https://dagyard.example.com, with no path.")
    return url


def sign_up_is_open() -> bool:
    if (choice := os.environ.get("DAGYARD_SIGN_UP", "").strip() or "invitation") not in ("invitation", "open"):
        raise StartError(f"DAGYARD_SIGN_UP must be invitation or open, not {choice!r}.")
    if choice == "open" and not mail_server():
        raise StartError("DAGYARD_SIGN_UP=open needs DAGYARD_EMAIL_URL, to verify people's addresses.")
    return choice == "open"


def identity_providers() -> list[dict[str, Any]]:
    """In the form that allauth reads."""
    issuer, client, secret, name = (
        os.environ.get(f"DAGYARD_OIDC_{each}", "").strip() for each in ("ISSUER", "CLIENT_ID", "SECRET", "NAME")
    )
    if not (issuer or client or secret):
        return []
    if not (client and secret and re.fullmatch(r"(https://[\w.-]+|http://127\.0\.0\.1)(:[0-9]+)?(/\S*)?", issuer)):
        raise StartError(
            "OIDC needs DAGYARD_OIDC_ISSUER as an https URL, DAGYARD_OIDC_CLIENT_ID and DAGYARD_OIDC_SECRET."
        )
    own = {"server_url": issuer.rstrip("/"), "oauth_pkce_enabled": True}
    return [
        {"provider_id": "sso", "name": name or "single sign-on", "client_id": client, "secret": secret, "settings": own}
    ]


def log_format() -> str:
    if (choice := os.environ.get("DAGYARD_LOG_FORMAT", "").strip() or "text") not in ("text", "json"):
        raise StartError(f"DAGYARD_LOG_FORMAT must be text or json, not {choice!r}.")
    return choice


def check() -> None:
    """Raises StartError for any setting that is wrong."""
    for read in (egress, mail_server, public_url, sign_up_is_open, identity_providers, log_format):
        read()
    for ask in (outside.database, outside.redis_url, outside.bucket):
        ask()
    for name in NUMBERS:
        number(name)
