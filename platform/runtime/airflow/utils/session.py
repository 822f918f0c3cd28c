from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from airflow.models.query import Session

NEW_SESSION: Any = None
create_session = Session


def provide_session(function: Callable[..., Any]) -> Callable[..., Any]:
    position = list(inspect.signature(function).parameters).index("session")

    @functools.wraps(function)
    def with_session(*args: Any, **kwargs: Any) -> Any:
        if len(args) <= position and kwargs.get("session") is None:
            kwargs["session"] = Session()
        return function(*args, **kwargs)

    return with_session
