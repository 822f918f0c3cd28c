from dagyard_core.states import RunType as DagRunType

__all__ = ["NOTSET", "SET_DURING_EXECUTION", "ArgNotSet", "DagRunType", "is_arg_set"]


class ArgNotSet:
    """Tells an argument that was left out from one that is None."""


NOTSET = ArgNotSet()
SET_DURING_EXECUTION = ArgNotSet()


def is_arg_set(value: object) -> bool:
    return not isinstance(value, ArgNotSet)
