from dagyard_core.states import FAILURES, FINISHED
from dagyard_core.states import RunState as DagRunState
from dagyard_core.states import TaskState as TaskInstanceState

__all__ = ["DagRunState", "State", "TaskInstanceState"]


class State:
    """The states of tasks and of runs, in one namespace."""

    NONE = None
    task_states = (None, *TaskInstanceState)
    dag_states = tuple(DagRunState)
    finished = FINISHED
    unfinished = frozenset(task_states) - FINISHED
    failed_states = FAILURES
    success_states = frozenset({TaskInstanceState.SUCCESS, TaskInstanceState.SKIPPED})
    finished_dr_states = frozenset({DagRunState.SUCCESS, DagRunState.FAILED})
    unfinished_dr_states = frozenset(DagRunState) - finished_dr_states


for _state in TaskInstanceState:
    setattr(State, _state.name, _state)
