from __future__ import annotations

import time
from datetime import timedelta
from typing import Any

from airflow.configuration import conf
from airflow.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    TaskDeferralTimeout,
)
from airflow.models.baseoperator import BaseOperator
from airflow.models.skipmixin import SkipMixin
from airflow.utils import timezone
from dagyard_core.retries import backoff

_DEFAULT_TIMEOUT = conf.obeyed("sensors", "default_timeout")


class PokeReturnValue:
    def __init__(self, is_done: bool, xcom_value: Any = None) -> None:
        self.is_done, self.xcom_value = is_done, xcom_value

    def __bool__(self) -> bool:
        return bool(self.is_done)


def _seconds(name: str, value: timedelta | float) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, int | float) or seconds < 0:
        raise AirflowException(f"{name} must be a timedelta or a number of seconds, not {value!r}.")
    return seconds


class BaseSensorOperator(BaseOperator, SkipMixin):
    """Calls `poke` until it is true: in one process, or with `mode="reschedule"` in a new one each time."""

    def __init__(
        self,
        *,
        poke_interval: timedelta | float = 60,
        timeout: timedelta | float = _DEFAULT_TIMEOUT,
        soft_fail: bool = False,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: timedelta | float | None = None,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if mode not in ("poke", "reschedule"):
            raise AirflowException(f"The mode of {self.task_id!r} must be 'poke' or 'reschedule', not {mode!r}.")
        self.poke_interval, self.timeout = _seconds("poke_interval", poke_interval), _seconds("timeout", timeout)
        self.max_wait = None if max_wait is None else timedelta(seconds=_seconds("max_wait", max_wait))
        self.mode, self.exponential_backoff = mode, exponential_backoff
        self.soft_fail, self.silent_fail, self.never_fail = soft_fail, silent_fail, never_fail

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule"

    def poke(self, context: Any) -> bool | PokeReturnValue:
        raise NotImplementedError(f"{type(self).__name__} has no poke() method.")

    def execute(self, context: Any) -> Any:
        ti = context["ti"]
        began = ti.first_start_date if self.reschedule else timezone.utcnow()
        pokes = ti.reschedules
        while not (result := self._poke_once(context)):
            pokes += 1
            left = self.timeout - (timezone.utcnow() - began).total_seconds()
            if left < 0:
                message = f"The sensor gave up after its timeout of {self.timeout:g} s."
                raise (AirflowSkipException if self.soft_fail or self.never_fail else AirflowSensorTimeout)(message)
            wait = self.poke_interval
            if self.exponential_backoff:
                wait = min(backoff(wait / 2, 2, pokes, seed=repr(ti.key)), left + 0.001)
                wait = min(wait, self.max_wait.total_seconds()) if self.max_wait else wait
            if self.reschedule and not ti.test_mode:
                raise AirflowRescheduleException(timezone.utcnow() + timedelta(seconds=wait))
            time.sleep(wait)
        return result.xcom_value if isinstance(result, PokeReturnValue) else None

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any], context: Any) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except AirflowException as error:
            if self.soft_fail or self.never_fail:
                raise AirflowSkipException(str(error)) from error
            if isinstance(error, TaskDeferralTimeout):
                raise AirflowSensorTimeout(str(error)) from error
            raise

    def _poke_once(self, context: Any) -> bool | PokeReturnValue:
        try:
            return self.poke(context)
        except AirflowSkipException:
            raise
        except (AirflowSensorTimeout, AirflowTaskTimeout, AirflowFailException) as error:
            if self.soft_fail or self.never_fail:
                raise AirflowSkipException(str(error)) from error
            raise
        except Exception as error:
            if self.silent_fail:
                self.log.exception("The poke failed, and counts as false.")
                return False
            if self.never_fail:
                raise AirflowSkipException(str(error)) from error
            raise


def poke_mode_only(cls: type[BaseSensorOperator]) -> type[BaseSensorOperator]:
    """For a sensor that keeps state between pokes, which a new process would lose."""
    cls.reschedule = False  # type: ignore[assignment, method-assign]
    return cls
