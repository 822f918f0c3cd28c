from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any


class AirflowException(Exception):
    pass


class AirflowFailException(AirflowException):
    """Fails the task with no retry."""


class AirflowSkipException(AirflowException):
    """Skips the task."""


class AirflowSensorTimeout(AirflowException):
    """Fails the sensor with no retry."""


class AirflowRescheduleException(AirflowException):
    """Ends the process, and goes on with the same try at a later time."""

    def __init__(self, reschedule_date: datetime) -> None:
        super().__init__()
        self.reschedule_date = reschedule_date


# These two are not Exceptions, so that a task's own `except Exception` does not swallow them.
class AirflowTaskTimeout(BaseException):
    pass


class AirflowTaskTerminated(BaseException):
    pass


class TaskDeferred(BaseException):
    """Ends the process, and calls `method_name` in a new one once the trigger has fired."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.trigger, self.method_name, self.kwargs = trigger, method_name, kwargs
        self.timeout = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout


class TaskAwaitingInput(TaskDeferred):
    """The same, but what it waits for is a person's answer."""

    REPLAY = "__replay__"  # As the method: execute again, with the answers so far at hand.

    def __init__(self, *, question: Any, **options: Any) -> None:
        super().__init__(trigger=None, **options)
        self.question = question


class HITLTimeoutError(AirflowException):
    pass


class HITLRejectException(AirflowException):
    pass


class TaskDeferralError(AirflowException):
    pass


class TaskDeferralTimeout(TaskDeferralError):
    pass


class DagRunAlreadyExists(AirflowException):
    pass


class AirflowNotFoundException(AirflowException):
    pass


class AirflowBadRequest(AirflowException):
    pass


class AirflowConfigException(AirflowException):
    pass


class AirflowOptionalProviderFeatureException(AirflowException):
    pass


class AirflowTimetableInvalid(AirflowException):
    pass


class AirflowClusterPolicyViolation(AirflowException):
    pass


class AirflowClusterPolicySkipDag(AirflowException):
    """Leaves a DAG out, with no error."""


class AirflowDagCycleException(AirflowException):
    pass


class DagNotFound(AirflowNotFoundException):
    pass


class TaskNotFound(AirflowNotFoundException):
    pass


class TaskInstanceNotFound(AirflowNotFoundException):
    pass


class DagRunNotFound(AirflowNotFoundException):
    pass


class DuplicateTaskIdFound(AirflowException):
    pass


class ParamValidationError(AirflowException):
    pass


class XComNotFound(AirflowException):
    pass


class RemovedInAirflow3Warning(DeprecationWarning):
    pass


class AirflowProviderDeprecationWarning(DeprecationWarning):
    pass


class AirflowRuntimeError(Exception):
    pass


class AirflowExternalTaskSensorException(AirflowException):
    pass


class ExternalDagFailedError(AirflowExternalTaskSensorException):
    pass


class DuplicateStateError(AirflowExternalTaskSensorException):
    pass


ExternalTaskFailedError = ExternalTaskGroupFailedError = ExternalDagFailedError
