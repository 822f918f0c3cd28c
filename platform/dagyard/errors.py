"""Errors whose message is written for the person who caused them. Pages, the API and commands show it as it is."""


class InvalidError(Exception):
    status = 400


class ForbiddenError(InvalidError):
    status = 403


class MissingError(InvalidError):
    status = 404


class NoMeaningError(InvalidError):
    status = 501


class ConflictError(InvalidError):
    status = 409


class TooLargeError(InvalidError):
    status = 413


class ThrottledError(InvalidError):
    status = 429

    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(message)
        self.seconds = seconds


class StartError(Exception):
    """Dagyard cannot start here. The message gives the remedy."""
