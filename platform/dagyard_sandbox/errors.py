class SandboxError(Exception):
    """A sandbox could not start, or is gone. No tenant's code is at fault."""


class ProcessError(Exception):
    """A process in the sandbox gave no usable answer. The message says why, as the end of a sentence about it."""


class ProcessLostError(ProcessError):
    """It ended through no fault of its own."""


class ProcessTimeoutError(ProcessError):
    pass


class RefusedError(Exception):
    """Raised by the host's answer to a question; the code in the sandbox gets the message as an exception."""
