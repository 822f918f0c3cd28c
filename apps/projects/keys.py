"""Each project's secrets are encrypted under a key of its own, which is stored wrapped by the master key."""

from __future__ import annotations

import functools

from cryptography.fernet import Fernet, MultiFernet
from django.conf import settings


def master() -> MultiFernet:
    """Read each time, so that no process needs a restart after a rotation."""
    return MultiFernet(map(Fernet, settings.DATA.keys()["master_keys"]))


def new_wrapped_key() -> str:
    return master().encrypt(Fernet.generate_key()).decode()


@functools.lru_cache(maxsize=1024)
def unwrap(wrapped_key: str) -> Fernet:
    return Fernet(master().decrypt(wrapped_key))
