from contextlib import suppress
from typing import Any

from airflow import aliases
from airflow.plugins_manager import plugins

_own = aliases.exports(__name__, ["operators.bash", "operators.python", "operators.empty", "operators.email"])


def __getattr__(name: str) -> Any:
    """Airflow 1.10's `from airflow.operators import BashOperator`, which also found the operators of plugins."""
    with suppress(AttributeError):
        return _own(name)
    for operator in (each for plugin in plugins() for each in plugin.operators) if name[0].isupper() else ():
        if operator.__name__ == name:
            return operator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
