from __future__ import annotations

from typing import Any

from airflow.models.baseoperator import BaseOperator


class SmoothOperator(BaseOperator):
    def execute(self, context: Any) -> None:
        self.log.info("Smooth.")
