"""What a deployment does to a DAG, in words."""

from __future__ import annotations

from collections.abc import Collection

from dagyard_core.spec import DagSpec

_NAMED = 10


def _names(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def differences(old: DagSpec, new: DagSpec) -> list[str]:
    found = []
    if old.schedule.summary != new.schedule.summary:
        found.append(f"schedule changed from {old.schedule.summary} to {new.schedule.summary}")
    elif (old.schedule, old.assets) != (new.schedule, new.assets):
        found.append("schedule changed")
    if old.catchup != new.catchup:
        found.append(f"catch-up turned {'on' if new.catchup else 'off'}")
    before, after = ({task.task_id: task for task in spec.tasks} for spec in (old, new))
    changed = [name for name in before.keys() & after.keys() if before[name] != after[name]]
    for names, how in (
        (after.keys() - before.keys(), "added"),
        (before.keys() - after.keys(), "removed"),
        (changed, "changed"),
    ):
        if names:
            found.append(f"tasks {how}: {_names(names)}")
    return found
