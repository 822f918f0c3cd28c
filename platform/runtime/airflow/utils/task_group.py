"""Task groups."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from airflow.exceptions import AirflowException, DuplicateTaskIdFound
from airflow.models import scope
from airflow.models.dependencies import DependencyMixin
from airflow.models.setup_scope import work_leaves
from dagyard_core.spec import check_id

if TYPE_CHECKING:
    from airflow.models.baseoperator import BaseOperator
    from airflow.models.dag import DAG
    from airflow.models.expandinput import ExpandInput


def unused_id(wanted: str, group: TaskGroup, used: Collection[str]) -> str:
    """`wanted`, or `wanted__1`, `wanted__2` and so on if the group has it."""
    if group.child_id(wanted) not in used:
        return wanted
    base = re.sub(r"__\d+$", "", wanted)
    number = group.suffixes.get(base, 0) + 1
    while group.child_id(f"{base}__{number}") in used:
        number += 1
    group.suffixes[base] = number
    return f"{base}__{number}"


class TaskGroup(DependencyMixin):
    dag: DAG
    expand_input: ExpandInput | None = None
    gate: Any = None  # If it is a loop.

    def __init__(
        self,
        group_id: str | None,
        prefix_group_id: bool = True,
        parent_group: TaskGroup | None = None,
        dag: DAG | None = None,
        default_args: dict[str, Any] | None = None,
        tooltip: str = "",
        ui_color: str = "CornflowerBlue",
        ui_fgcolor: str = "#000",
        add_suffix_on_collision: bool = False,
        group_display_name: str = "",
        doc_md: str | None = None,
    ) -> None:
        dag = dag or (parent_group.dag if parent_group else scope.current_dag())
        if dag is None:
            raise AirflowException(f"The task group {group_id!r} is outside any DAG.")
        self.dag = dag
        self.prefix_group_id = prefix_group_id
        self.tooltip, self.ui_color, self.ui_fgcolor, self.doc_md = tooltip, ui_color, ui_fgcolor, doc_md
        self.group_display_name = group_display_name
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        self.suffixes: dict[str, int] = {}
        self.upstream_task_ids: set[str] = set()
        self.default_args = dict(default_args or {})
        self.parent_group: TaskGroup | None = None
        self.label = self.group_id = group_id
        if group_id is None:
            return
        check_id("group_id", group_id)
        parent = self.parent_group = parent_group or scope.current_group(dag)
        self.label = unused_id(group_id, parent, dag.used_ids) if add_suffix_on_collision else group_id
        self.group_id = parent.child_id(self.label)
        if self.group_id in dag.used_ids:
            raise DuplicateTaskIdFound(f"DAG {dag.dag_id!r} already has a task or group named {self.group_id!r}.")
        dag.used_ids.add(self.group_id)
        dag.task_group_dict[self.group_id] = parent.children[self.group_id] = self
        self.default_args = parent.default_args | self.default_args

    def __enter__(self) -> TaskGroup:
        scope.groups.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        scope.groups.pop()

    def __iter__(self) -> Iterator[BaseOperator]:
        for child in self.children.values():
            if isinstance(child, TaskGroup):
                yield from child
            else:
                yield child

    iter_tasks = __iter__

    def __getitem__(self, label: str) -> BaseOperator | TaskGroup:
        return self.children[self.child_id(label)]

    get_child_by_label = __getitem__

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"

    @property
    def node_id(self) -> str | None:
        return self.group_id

    @property
    def dag_id(self) -> str:
        return self.dag.dag_id

    @property
    def task_group(self) -> TaskGroup | None:
        return self.parent_group

    def has_dag(self) -> bool:
        return True

    def get_task_group_dict(self) -> dict[str | None, TaskGroup]:
        inner = (child.get_task_group_dict() for child in self.children.values() if isinstance(child, TaskGroup))
        return {self.group_id: self} | {name: group for each in inner for name, group in each.items()}

    @property
    def is_root(self) -> bool:
        return self.group_id is None

    @property
    def mapped_group(self) -> TaskGroup | None:
        """This group or one around it, if it is mapped."""
        return self if self.expand_input else self.parent_group.mapped_group if self.parent_group else None

    @property
    def loop_gate(self) -> Any:
        """That of this group or of one around it."""
        return self.gate or (self.parent_group and self.parent_group.loop_gate)

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.parent_group.path, self.group_id) if self.parent_group and self.group_id else ()

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.prefix_group_id and self.group_id else label

    def add(self, task: BaseOperator) -> BaseOperator:
        if task.task_group:
            task.task_group.children.pop(task.task_id)
        self.children[task.task_id] = task
        task.task_group = self
        if not task.has_dag():
            self.dag.add_task(task)
        return task

    def has_task(self, task: BaseOperator) -> bool:
        return task in list(self)

    @property
    def roots(self) -> list[BaseOperator]:
        ids = {task.task_id for task in self}
        return [task for task in self if ids.isdisjoint(task.upstream_task_ids)]

    @property
    def leaves(self) -> list[BaseOperator]:
        if not (tasks := list(self)):  # An empty group passes its dependencies through.
            return [self.dag.task_dict[task_id] for task_id in self.upstream_task_ids]
        return work_leaves(tasks)

    def get_roots(self) -> Iterator[BaseOperator]:
        return iter(self.roots)

    def get_leaves(self) -> Iterator[BaseOperator]:
        return iter(self.leaves)

    def note_upstream(self, tasks: list[BaseOperator]) -> None:
        self.upstream_task_ids.update(task.task_id for task in tasks)
