from __future__ import annotations

import logging
from typing import Any


class LoggingMixin:
    def __init__(self, context: Any = None) -> None:
        pass

    @classmethod
    def logger(cls) -> logging.Logger:
        return logging.getLogger("airflow.task")

    @property
    def log(self) -> logging.Logger:
        return self.logger()
