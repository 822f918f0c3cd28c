from __future__ import annotations

from datetime import datetime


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


class DagNotFound(AirflowNotFoundException):
    pass


class TaskNotFound(AirflowNotFoundException):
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
