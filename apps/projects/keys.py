"""Each project's secrets are encrypted under a key of its own, which is stored wrapped by the master key."""

from __future__ import annotations

import functools

from cryptography.fernet import Fernet, MultiFernet
from django.conf import settings


def _master() -> MultiFernet:
    return MultiFernet(map(Fernet, settings.MASTER_KEYS))


def new_wrapped_key() -> str:
    return _master().encrypt(Fernet.generate_key()).decode()


@functools.lru_cache(maxsize=1024)
def unwrap(wrapped_key: str) -> Fernet:
    return Fernet(_master().decrypt(wrapped_key))
