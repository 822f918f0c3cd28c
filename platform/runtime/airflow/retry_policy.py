"""Policies that decide, from a task's exception, whether and when it is tried again."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import Any

from airflow.utils.helpers import as_list
from airflow.utils.module_loading import import_string


class RetryAction(Enum):
    RETRY = "retry"
    FAIL = "fail"
    DEFAULT = "default"
    RESCHEDULE = "reschedule"  # Again, at no cost in tries.


@dataclass(frozen=True)
class RetryDecision:
    action: RetryAction = RetryAction.DEFAULT
    retry_delay: timedelta | None = None
    reason: str | None = None
    max_reschedules: int | None = None
    reschedule_timeout: timedelta | None = None

    def __post_init__(self) -> None:
        if (self.action == RetryAction.RESCHEDULE) != bool(self.max_reschedules or self.reschedule_timeout):
            raise ValueError("RESCHEDULE, and no other action, takes a max_reschedules or a reschedule_timeout.")

    @classmethod
    def fail(cls, reason: str | None = None) -> RetryDecision:
        return cls(RetryAction.FAIL, reason=reason)

    @classmethod
    def retry(cls, delay: timedelta | None = None, reason: str | None = None) -> RetryDecision:
        return cls(RetryAction.RETRY, delay, reason)

    @classmethod
    def reschedule(cls, delay: timedelta | None = None, **options: Any) -> RetryDecision:
        return cls(RetryAction.RESCHEDULE, delay, **options)

    @classmethod
    def default(cls) -> RetryDecision:
        return cls()


class RetryPolicy:
    def evaluate(self, exception: BaseException, try_number: int, max_tries: int, context: Any = None) -> RetryDecision:
        raise NotImplementedError(f"{type(self).__name__} has no evaluate() method.")


def consult(policy: RetryPolicy, **failure: Any) -> RetryDecision:
    """A policy that itself fails has no say."""
    try:
        decision = policy.evaluate(**failure)
    except Exception as error:
        print(f"The retry policy {type(policy).__name__} failed: {error!r}")
        return RetryDecision()
    return decision if isinstance(decision, RetryDecision) else RetryDecision()


class RetryRule:
    def __init__(
        self,
        exception: Any,
        action: RetryAction = RetryAction.RETRY,
        retry_delay: timedelta | None = None,
        reason: str | None = None,
        match_subclasses: bool = True,
        **bounds: Any,
    ) -> None:
        self.exception, self.match_subclasses = exception, match_subclasses
        self.decision = RetryDecision(action, retry_delay, reason, **bounds)

    def matches(self, error: BaseException) -> bool:
        for named in as_list(self.exception):
            with suppress(ImportError):  # The task cannot have raised it.
                kind = import_string(named) if isinstance(named, str) else named
                if isinstance(error, kind) if self.match_subclasses else type(error) is kind:
                    return True
        return False


class ExceptionRetryPolicy(RetryPolicy):
    def __init__(self, rules: Sequence[RetryRule], default: RetryAction = RetryAction.DEFAULT) -> None:
        self.rules, self._otherwise = rules, RetryDecision(default)

    def evaluate(self, exception: BaseException, try_number: int, max_tries: int, context: Any = None) -> RetryDecision:
        return next((rule.decision for rule in self.rules if rule.matches(exception)), self._otherwise)


class ChainRetryPolicy(RetryPolicy):
    """The first of several policies that has something to say."""

    def __init__(self, policies: Sequence[RetryPolicy]) -> None:
        self.policies = list(policies)

    def evaluate(self, exception: BaseException, try_number: int, max_tries: int, context: Any = None) -> RetryDecision:
        failure = {"exception": exception, "try_number": try_number, "max_tries": max_tries, "context": context}
        decisions = (consult(policy, **failure) for policy in self.policies)
        return next((each for each in decisions if each.action != RetryAction.DEFAULT), RetryDecision())
