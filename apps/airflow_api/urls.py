from collections.abc import Mapping

from django.urls import register_converter
from django.urls.converters import IntConverter

from apps.accounts.permissions import DEVELOP, OPERATE, VIEW, Permission, route
from apps.airflow_api import assets, backfills, dags, inputs, instances, logs, pools, runs, secrets, xcoms


class _MapIndex(IntConverter):
    regex = "-1|[0-9]{1,9}"


register_converter(_MapIndex, "index")

_DAG = "dags/<dag_id>"
_RUN = f"{_DAG}/dagRuns/<run_id>"
_TASK = f"{_RUN}/taskInstances/<task_id>"

_IN_BOTH = {
    _RUN: runs.RunDetail,
    f"{_DAG}/dagRuns": runs.RunList,
    _DAG: dags.DagDetail,
    "dags": dags.DagList,
    "importErrors": dags.ImportErrorList,
    f"{_DAG}/clearTaskInstances": instances.Clear,
    f"{_RUN}/clear": instances.ClearRun,
    f"{_RUN}/taskInstances": instances.InstanceList,
    _TASK: instances.InstanceDetail,
    f"{_TASK}/<index:map_index>": instances.InstanceDetail,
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
}
_ONLY_IN_V2 = {
    "assets/events": assets.EventList,
    f"{_RUN}/upstreamAssetEvents": assets.UpstreamEvents,
    "assets": assets.AssetList,
    "backfills": backfills.BackfillList,
    "backfills/dry_run": backfills.DryRun,
    "backfills/<int:pk>": backfills.BackfillDetail,
    "backfills/<int:pk>/dag_runs": backfills.DateList,
    f"{_RUN}/hitlDetails": inputs.InputList,
    f"{_TASK}/<index:map_index>/hitlDetails": inputs.InputDetail,
}
# Routes, the versions that have them, and the permissions to read and to change.
_TABLE: list[tuple[Mapping[str, object], tuple[int, ...], Permission, Permission]] = [
    (_IN_BOTH, (2, 1), VIEW, OPERATE),
    (_SECRETS, (2, 1), OPERATE, DEVELOP),
    (_POOLS, (2, 1), VIEW, DEVELOP),
    (_ONLY_IN_V1, (1,), VIEW, OPERATE),
    (_ONLY_IN_V2, (2,), VIEW, OPERATE),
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
