from collections.abc import Mapping

from django.urls import register_converter
from django.urls.converters import IntConverter, StringConverter

from apps.accounts.permissions import ADMINISTER, ANYONE, DEVELOP, OPERATE, VIEW, Permission, route
from apps.airflow_api import (
    about,
    assets,
    backfills,
    changes,
    code,
    connection_tests,
    dag_warnings,
    dags,
    event_logs,
    inputs,
    instances,
    logs,
    many_instances,
    many_runs,
    pools,
    queued_events,
    runs,
    secrets,
    state_stores,
    version_diffs,
    waiting,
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
    f"{_DAG}/dagRuns": many_runs.Runs,
    f"{_RUN}/taskInstances": many_instances.Instances,
    _DAG: dags.DagDetail,
    "dags": dags.DagList,
    f"{_DAG}/details": dags.DagDetails,
    "dagStats": dags.Stats,
    "dagWarnings": dag_warnings.WarningList,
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
_OF_DEVELOPERS = {"pools": pools.PoolList, "pools/<path:name>": pools.PoolDetail, "parseDagFile/<token>": code.Reparse}
_EVENT_LOGS = {"eventLogs": event_logs.EventLogList, "eventLogs/<int:pk>": event_logs.EventLogDetail}
_STATE_STORES = {
    f"{owner}/state-store{key}": view
    for owner in (_TASK, "assets/<int:pk>")
    for key, view in (("", state_stores.StateList), ("/<path:key>", state_stores.StateDetail))
}
_ONLY_IN_V1 = {
    "datasets/events": assets.EventList,
    f"{_RUN}/upstreamDatasetEvents": assets.UpstreamEvents,
    **dict.fromkeys(
        ("datasets/queuedEvent/<path:uri>", f"{_DAG}/datasets/queuedEvent", f"{_DAG}/datasets/queuedEvent/<path:uri>"),
        queued_events.QueuedEvents,
    ),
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
    "assets/<int:pk>/materialize": assets.Materialize,
    "assets/aliases": assets.AliasList,
    "assets/aliases/<int:pk>": assets.AliasDetail,
    **{
        f"{owner}/queuedEvents": queued_events.QueuedEvents
        for owner in ("assets/<int:pk>", f"{_DAG}/assets", f"{_DAG}/assets/<int:pk>")
    },
    f"{_RUN}/wait": waiting.Wait,
    f"{_DAG}/clearDagRuns": many_runs.ClearRuns,
    f"{_DAG}/clearPartitions": many_runs.ClearPartitions,
    f"{_RUN}/taskGroupInstances/<group_id>": many_instances.Group,
    f"{_RUN}/taskGroupInstances/<group_id>/dry_run": many_instances.GroupPreview,
    f"{_DAG}/dagVersions/diff": version_diffs.VersionDiff,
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
    f"{_TASK}/<index:map_index>/hitlDetails/tries/<int:number>": inputs.InputOfTry,
}
_ABSENT = ("<absent:subject>", "<absent:subject>/<path:rest>", f"{_TASK}/<absent:subject>/<int:number>")
# Routes, the versions that have them, and the permissions to read and to change.
_TABLE: list[tuple[Mapping[str, object], tuple[int, ...], Permission, Permission]] = [
    (_POSTED_LISTS, (2, 1), VIEW, VIEW),
    (_IN_BOTH, (2, 1), VIEW, OPERATE),
    (_SECRETS, (2, 1), OPERATE, DEVELOP),
    ({"version": about.Version, "health": about.Health}, (1,), ANYONE, ANYONE),
    ({"version": about.Version, "monitor/health": about.Health}, (2,), ANYONE, ANYONE),
    (_OF_DEVELOPERS, (2, 1), VIEW, DEVELOP),
    (_STATE_STORES, (2,), VIEW, DEVELOP),
    (_EVENT_LOGS, (2, 1), ADMINISTER, ADMINISTER),
    (_ONLY_IN_V1, (1,), VIEW, OPERATE),
    (_ONLY_IN_V2, (2,), VIEW, OPERATE),
    (dict.fromkeys(_ABSENT, about.NoMeaning), (2, 1), VIEW, OPERATE),
]
# These have the shape of a DAG's or a Connection's path, so they come first.
urlpatterns = [
    route("v2/dags/bulk", dags.DagBulk, VIEW, OPERATE, api=2, dag_id="bulk"),
    *(
        route(f"v{api}/connections/{key}", view, OPERATE, DEVELOP, api=api, key=key)
        for api, key, view in (
            (1, "test", connection_tests.Test),
            (2, "test", connection_tests.Test),
            (2, "enqueue-test", connection_tests.QueuedTest),
            (2, "defaults", connection_tests.Defaults),
        )
    ),
]
urlpatterns += [
    route(f"v{api}/{pattern}", view, to_read, to_change, api=api)
    for routes, versions, to_read, to_change in _TABLE
    for pattern, view in routes.items()
    for api in versions
]
urlpatterns += [
    route(f"v2/backfills/<int:pk>/{action}", backfills.Steer, OPERATE, api=2, action=action)
    for action in ("pause", "unpause", "cancel")
]
urlpatterns += [
    route(f"v2/{_DAG}/{action}", dags.Favoring, VIEW, api=2, action=action) for action in ("favorite", "unfavorite")
]
