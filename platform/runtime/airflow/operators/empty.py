from __future__ import annotations

from typing import Any

from airflow.models.baseoperator import BaseOperator


class EmptyOperator(BaseOperator):
    @property
    def does_nothing(self) -> bool:
        hooks = (self.on_execute_callback, self.on_success_callback, self._pre_execute_hook, self._post_execute_hook)
        return (
            type(self).execute is EmptyOperator.execute
            and not any(hooks)
            and not (self.outlets or self.depends_on_past)
        )

    def execute(self, context: Any) -> None:
        pass


DummyOperator = EmptyOperator
