from dagyard_core.states import RunType as DagRunType

__all__ = ["NOTSET", "ArgNotSet", "DagRunType"]


class ArgNotSet:
    """Tells an argument that was left out from one that is None."""


NOTSET = ArgNotSet()
