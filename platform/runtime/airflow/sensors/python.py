from __future__ import annotations

from typing import Any

from airflow.operators.python import CallsPython
from airflow.sensors.base import BaseSensorOperator, PokeReturnValue


class PythonSensor(CallsPython, BaseSensorOperator):
    def poke(self, context: Any) -> PokeReturnValue:
        result = self.call(self.determine_kwargs(context))
        return result if isinstance(result, PokeReturnValue) else PokeReturnValue(bool(result))
