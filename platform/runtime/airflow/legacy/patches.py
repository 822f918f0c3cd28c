"""Changes to providers' modules as they load, where today's release would act otherwise than DAGs expect."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

from airflow.exceptions import AirflowFailException, AirflowNotFoundException
from airflow.models.baseoperator import BaseOperatorLink
from dagyard_runner import host


def _keep_pandas_methods(module: Any) -> None:
    hook = module.DbApiHook
    for old, new in (("get_pandas_df", "get_df"), ("get_pandas_df_by_chunks", "get_df_by_chunks")):
        if not hasattr(hook, old):
            setattr(hook, old, lambda self, *args, _new=new, **kwargs: getattr(self, _new)(*args, **kwargs))


def _honour_schema(module: Any) -> None:
    """`schema` named the database. Passed over, it would silently connect to another."""
    hook, initialize = module.PostgresHook, module.PostgresHook.__init__
    if "schema" in vars(hook) or "database" not in initialize.__code__.co_names:
        return

    @functools.wraps(initialize)
    def with_schema(self: Any, *args: Any, schema: str | None = None, **kwargs: Any) -> None:
        initialize(self, *args, **({"database": schema} if schema else {}) | kwargs)

    hook.__init__ = with_schema


def _use_the_projects_engine(module: Any) -> None:
    """A Docker socket would be the host's, which is never offered. The project's DOCKER_HOST takes its place."""
    initialize = module.DockerHook.__init__
    signature = inspect.signature(initialize)

    @functools.wraps(initialize)
    def remote(*args: Any, **kwargs: Any) -> None:
        bound = signature.bind(*args, **kwargs)
        urls = bound.arguments.get("base_url") or ["unix:"]
        if all(url.startswith("unix:") for url in ([urls] if isinstance(urls, str) else urls)):
            if not (engine := os.environ.get("DOCKER_HOST", "")):
                raise AirflowFailException(
                    "There is no Docker socket here. Name an engine in docker_url, such as tcp://engine.example:2376, "
                    "or set DOCKER_HOST in the project's environment."
                )
            bound.arguments["base_url"] = engine
        initialize(*bound.args, **bound.kwargs)

    module.DockerHook.__init__ = remote


def _honour_ssh_timeout(module: Any) -> None:
    """Until the provider's third release, `timeout` stood for both of today's."""
    initialize = module.SSHOperator.__init__

    @functools.wraps(initialize)
    def with_timeout(self: Any, *args: Any, timeout: int | None = None, **kwargs: Any) -> None:
        both = {} if timeout is None else {"conn_timeout": timeout, "cmd_timeout": timeout}
        initialize(self, *args, **both | kwargs)

    module.SSHOperator.__init__, module.SSHOperator.extra_arguments = with_timeout, ("timeout",)


def _send_through_the_outbox(module: Any) -> None:
    """The provider's operator and notifier send as `send_email` does, unless their Connection needs more than that."""
    from airflow.utils.email import send_email

    hook, plain = module.SmtpHook, {"disable_ssl", "disable_tls", "from_email", "timeout", "retry_limit"}

    class Outbox(hook):  # type: ignore[misc, valid-type]
        from_email, subject_template, html_content_template = "", None, None

        def get_conn(self) -> Any:
            return self

        async def aget_conn(self) -> Any:
            return self

        def __exit__(self, *_: object) -> None:
            pass

        async def __aexit__(self, *_: object) -> None:
            pass

        def send_email_smtp(self, **mail: Any) -> None:
            send_email(**mail | {"conn_id": self.smtp_conn_id})

        async def asend_email_smtp(self, **mail: Any) -> None:
            self.send_email_smtp(**mail)

        def test_connection(self) -> Any:
            hook.__init__(real := object.__new__(hook), self.smtp_conn_id)
            return real.test_connection()

    def fits(conn_id: str) -> bool:
        try:
            extras = hook.get_connection(conn_id).extra_dejson
        except AirflowNotFoundException:
            return bool(conn_id == hook.default_conn_name)
        return bool(extras.keys() <= plain and host.ask("connection_get", key=conn_id))

    def choose(cls: type, smtp_conn_id: str = hook.default_conn_name, auth_type: str = "basic", **_: Any) -> Any:
        return object.__new__(Outbox if cls is hook and auth_type == "basic" and fits(smtp_conn_id) else cls)

    hook.__new__ = staticmethod(choose)


def _links_to_nowhere(module: Any) -> None:
    """In older releases this module adds a page to Airflow's web server. Operators take from it only their links."""
    for name in ("WorkflowJobRunLink", "WorkflowJobRepairAllFailedLink", "WorkflowJobRepairSingleTaskLink"):
        setattr(module, name, type(name, (BaseOperatorLink,), {"name": name, "get_link": lambda *_, **__: None}))


def list_the_version(module: Any) -> None:
    """For any provider's `get_provider_info`, where libraries such as dag-factory look for it."""
    info, version = module.get_provider_info, getattr(sys.modules[module.__package__], "__version__", "0")
    module.get_provider_info = lambda: {"versions": [version]} | info()


# For a module that cannot be imported here.
FALLBACKS: dict[str, Callable[[Any], None]] = {"providers.databricks.plugins.databricks_workflow": _links_to_nowhere}
PATCHES: dict[str, Callable[[Any], None]] = {
    "providers.common.sql.hooks.sql": _keep_pandas_methods,
    "providers.docker.hooks.docker": _use_the_projects_engine,
    "providers.postgres.hooks.postgres": _honour_schema,
    "providers.smtp.hooks.smtp": _send_through_the_outbox,
    "providers.ssh.operators.ssh": _honour_ssh_timeout,
}
