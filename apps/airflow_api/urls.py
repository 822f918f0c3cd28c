from collections.abc import Mapping

from django.urls import register_converter
from django.urls.converters import IntConverter, StringConverter

from apps.accounts.permissions import ANYONE, DEVELOP, OPERATE, VIEW, Permission, route
from apps.airflow_api import (
    about,
    assets,
    backfills,
    changes,
    code,
    dags,
    inputs,
    instances,
    logs,
    pools,
    runs,
    secrets,
    xcoms,
)


class _MapIndex(IntConverter):
    regex = "-1|[0-9]{1,9}"


class _Any(StringConverter):
    regex = "~"


class _Absent(StringConverter):
    regex = "|".join(about.ALTERNATIVES)


register_converter(_MapIndex, "index")
register_converter(_Any, "any")
register_converter(_Absent, "absent")

_DAG = "dags/<dag_id>"
_RUN = f"{_DAG}/dagRuns/<run_id>"
_TASK = f"{_RUN}/taskInstances/<task_id>"

_ONE = (_TASK, f"{_TASK}/<index:map_index>")

# A run may be named "list", so those two patterns take only `~`, as Airflow does.
_POSTED_LISTS = {
    "dags/<any:dag_id>/dagRuns/list": runs.RunBatch,
    "dags/<any:dag_id>/dagRuns/<any:run_id>/taskInstances/list": instances.InstanceBatch,
}
_IN_BOTH = {
    _RUN: runs.RunDetail,
    f"{_DAG}/dagRuns": runs.RunList,
    f"{_RUN}/taskInstances": instances.InstanceList,
    _DAG: dags.DagDetail,
    "dags": dags.DagList,
    f"{_DAG}/details": dags.DagDetails,
    "dagStats": dags.Stats,
    f"{_DAG}/tasks": code.TaskList,
    f"{_DAG}/tasks/<task_id>": code.TaskDetail,
    "dagSources/<name>": code.Source,
    "importErrors": code.ImportErrorList,
    "importErrors/<int:pk>": code.ImportErrorDetail,
    f"{_DAG}/clearTaskInstances": changes.Clear,
    f"{_RUN}/clear": changes.ClearRun,
    **dict.fromkeys(_ONE, changes.InstanceDetail),
    **{f"{one}/{tail}": instances.Tries for one in _ONE for tail in ("tries", "tries/<int:number>")},
    **{f"{one}/dependencies": instances.Dependencies for one in _ONE},
    f"{_TASK}/listMapped": instances.MappedList,
    f"{_TASK}/links": instances.Links,
    f"{_TASK}/logs/<int:try_number>": logs.TaskLog,
    f"{_TASK}/xcomEntries": xcoms.XComList,
    f"{_TASK}/xcomEntries/<path:key>": xcoms.XComDetail,
}
_SECRETS = {
    "variables": secrets.VariableList,
    "variables/<path:key>": secrets.VariableDetail,
    "connections": secrets.ConnectionList,
    "connections/<path:key>": secrets.ConnectionDetail,
}
_POOLS = {"pools": pools.PoolList, "pools/<path:name>": pools.PoolDetail}
_ONLY_IN_V1 = {
    "datasets/events": assets.EventList,
    f"{_RUN}/upstreamDatasetEvents": assets.UpstreamEvents,
    "datasets": assets.AssetList,
    "datasets/<path:uri>": assets.AssetDetail,
    f"{_RUN}/setNote": runs.RunNote,
    **{f"{one}/setNote": changes.InstanceNote for one in _ONE},
    f"{_DAG}/updateTaskInstancesState": changes.MarkByName,
}
_ONLY_IN_V2 = {
    "assets/events": assets.EventList,
    f"{_RUN}/upstreamAssetEvents": assets.UpstreamEvents,
    "assets": assets.AssetList,
    "assets/<int:pk>": assets.AssetDetail,
    "dagTags": dags.TagList,
    f"{_DAG}/dagVersions": code.VersionList,
    f"{_DAG}/dagVersions/<int:number>": code.VersionDetail,
    **{f"{one}/dry_run": changes.MarkPreview for one in _ONE},
    "backfills": backfills.BackfillList,
    "backfills/dry_run": backfills.DryRun,
    "backfills/<int:pk>": backfills.BackfillDetail,
    "backfills/<int:pk>/dag_runs": backfills.DateList,
    f"{_RUN}/hitlDetails": inputs.InputList,
    f"{_TASK}/<index:map_index>/hitlDetails": inputs.InputDetail,
}
# Routes, the versions that have them, and the permissions to read and to change.
_TABLE: list[tuple[Mapping[str, object], tuple[int, ...], Permission, Permission]] = [
    (_POSTED_LISTS, (2, 1), VIEW, VIEW),
    (_IN_BOTH, (2, 1), VIEW, OPERATE),
    (_SECRETS, (2, 1), OPERATE, DEVELOP),
    ({"version": about.Version, "health": about.Health}, (1,), ANYONE, ANYONE),
    ({"version": about.Version, "monitor/health": about.Health}, (2,), ANYONE, ANYONE),
    (_POOLS, (2, 1), VIEW, DEVELOP),
    (_ONLY_IN_V1, (1,), VIEW, OPERATE),
    (_ONLY_IN_V2, (2,), VIEW, OPERATE),
    (dict.fromkeys(("<absent:subject>", "<absent:subject>/<path:rest>"), about.NoMeaning), (2, 1), VIEW, OPERATE),
]
urlpatterns = [
    route(f"v{api}/{pattern}", view, to_read, to_change, api=api)
    for routes, versions, to_read, to_change in _TABLE
    for pattern, view in routes.items()
    for api in versions
]
urlpatterns += [
    route(f"v2/backfills/<int:pk>/{action}", backfills.Steer, OPERATE, api=2, action=action)
    for action in ("pause", "unpause", "cancel")
]
