from django.urls import path, register_converter
from django.urls.converters import IntConverter

from apps.airflow_api import assets, backfills, dags, inputs, instances, logs, pools, runs, secrets, xcoms


class _MapIndex(IntConverter):
    regex = "-1|[0-9]{1,9}"


register_converter(_MapIndex, "index")

_DAG = "dags/<dag_id>"
_RUN = f"{_DAG}/dagRuns/<run_id>"
_TASK = f"{_RUN}/taskInstances/<task_id>"

_ROUTES = {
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
    "variables": secrets.VariableList,
    "variables/<path:key>": secrets.VariableDetail,
    "connections": secrets.ConnectionList,
    "connections/<path:key>": secrets.ConnectionDetail,
    "pools": pools.PoolList,
    "pools/<path:name>": pools.PoolDetail,
}
urlpatterns = [
    path(f"v{api}/{route}", view.as_view(), {"api": api}) for route, view in _ROUTES.items() for api in (2, 1)
]
urlpatterns += [
    path("v1/datasets/events", assets.EventList.as_view(), {"api": 1}),
    path("v2/assets/events", assets.EventList.as_view(), {"api": 2}),
    path(f"v1/{_RUN}/upstreamDatasetEvents", assets.UpstreamEvents.as_view(), {"api": 1}),
    path(f"v2/{_RUN}/upstreamAssetEvents", assets.UpstreamEvents.as_view(), {"api": 2}),
    path("v1/datasets", assets.AssetList.as_view(), {"api": 1}),
    path("v2/assets", assets.AssetList.as_view(), {"api": 2}),
]

_ONLY_IN_V2 = {
    "backfills": backfills.BackfillList,
    "backfills/dry_run": backfills.DryRun,
    "backfills/<int:pk>": backfills.BackfillDetail,
    "backfills/<int:pk>/dag_runs": backfills.DateList,
    f"{_RUN}/hitlDetails": inputs.InputList,
    f"{_TASK}/<index:map_index>/hitlDetails": inputs.InputDetail,
}
urlpatterns += [path(f"v2/{route}", view.as_view(), {"api": 2}) for route, view in _ONLY_IN_V2.items()]
urlpatterns += [
    path(f"v2/backfills/<int:pk>/{action}", backfills.Steer.as_view(), {"api": 2, "action": action})
    for action in ("pause", "unpause", "cancel")
]
