from __future__ import annotations

import importlib
from typing import Any

from airflow.models.templater import Templater
from airflow.utils.log.logging_mixin import LoggingMixin


class BaseNotifier(Templater, LoggingMixin):
    """A callback whose fields are templates."""

    render_template_as_native_obj = None
    _dag = None

    def notify(self, context: Any) -> None:
        if not hasattr(self, "async_notify"):
            raise NotImplementedError(f"{type(self).__name__} has no notify() method.")
        importlib.import_module("asyncio").run(self.async_notify(context))

    def __call__(self, context: Any, *_: Any) -> None:
        context = context.copy()
        context.update({name: getattr(self, name) for name in self.template_fields})
        self.render_template_fields(context)
        self.notify(context)
