"""Passing the context to a function that asks for parts of it by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from airflow.utils.context import AMBIGUOUS_KEYS, context_variables

__all__ = ["context_to_airflow_vars", "determine_kwargs", "make_kwargs_callable"]


def determine_kwargs(
    func: Callable[..., Any],
    args: Collection[Any],
    kwargs: Mapping[str, Any],
    given: Collection[str] = (),
    as_in_1_10: bool = False,
) -> dict[str, Any]:
    """The part of `kwargs` that `func` takes after `args`. `given` names the keys that the DAG's author passed."""
    parameters = list(inspect.signature(func).parameters.values())
    positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][: len(args)]
    defaulted = {each.name for each in parameters if each.default is not each.empty}
    required = {each.name for each in parameters} - defaulted
    # Airflow 1.10 passed the context only to a function that asked with provide_context.
    withheld = {*positional, *(AMBIGUOUS_KEYS & defaulted if as_in_1_10 else AMBIGUOUS_KEYS - required)}.difference(
        given
    )
    if parameters and parameters[-1].kind == inspect.Parameter.VAR_KEYWORD:
        names: Collection[str] = kwargs
    else:
        names = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL and each.name in kwargs]
    return {name: kwargs[name] for name in names if name not in withheld}


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: func(*args, **determine_kwargs(func, args, kwargs))


def context_to_airflow_vars(context: Mapping[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    variables = context_variables(context)
    if in_env_var_format:
        return variables
    return {name.lower().replace("_", ".", 2): value for name, value in variables.items()}


class KeywordParameters:
    def __init__(self, kwargs: Mapping[str, Any]) -> None:
        self._kwargs = kwargs

    @classmethod
    def determine(cls, func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]) -> KeywordParameters:
        return cls(determine_kwargs(func, args, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self._kwargs

    serializing = unpacking


DEFAULT_FORMAT_PREFIX, ENV_VAR_FORMAT_PREFIX = "airflow.ctx.", "AIRFLOW_CTX_"
AIRFLOW_VAR_NAME_FORMAT_MAPPING = {
    f"AIRFLOW_CONTEXT_{name}": {
        "default": DEFAULT_FORMAT_PREFIX + name.lower(),
        "env_var_format": ENV_VAR_FORMAT_PREFIX + name,
    }
    for name in (
        "DAG_ID",
        "TASK_ID",
        "EXECUTION_DATE",
        "LOGICAL_DATE",
        "TRY_NUMBER",
        "DAG_RUN_ID",
        "DAG_OWNER",
        "DAG_EMAIL",
    )
}
