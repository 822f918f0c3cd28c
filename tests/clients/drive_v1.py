"""Calls version 1 through apache-airflow-client 2, on the `shop` and `depot` of conftest.py. Prints what it called."""

import json
import sys

from airflow_client import client
from airflow_client.client import apis
from airflow_client.client import models as m

shop, depot, token = sys.argv[1:]
called = set()


class Client(client.ApiClient):
    def __init__(self, url):
        super().__init__(client.Configuration(host=f"{url}/v1", username="any", password=token))

    def call_api(self, path, method, *arguments, **options):
        called.add((method, path))
        return super().call_api(path, method, *arguments, **options)


api = Client(shop)
dags, runs, instances = apis.DAGApi(api), apis.DAGRunApi(api), apis.TaskInstanceApi(api)
run, extract, each = ("etl", "one"), ("etl", "one", "extract"), ("etl", "one", "load.each")


def ids(rows, name):
    return [row[name] for row in rows]


assert apis.MonitoringApi(api).get_version().version == "2.11.2"
assert str(apis.MonitoringApi(api).get_health().scheduler.status) == "healthy"
assert ids(dags.get_dags(tags=["a"], order_by="-dag_id").dags, "dag_id") == ["report", "etl"]
assert dags.get_dag("daily").schedule_interval["days"] == 1
assert dags.get_dag("etl", fields=["dag_id"]).to_dict() == {"dag_id": "etl"}
assert dags.get_dag_details("etl").params["size"]["value"] == 2
assert 'DAG("etl"' in dags.get_dag_source(dags.get_dag("etl").file_token).content
assert ids(dags.get_tasks("etl").tasks, "task_id") == ["extract", "load.each"]
assert dags.get_task("etl", "extract").downstream_task_ids == ["load.each"]
assert dags.patch_dag("waits", m.DAG(is_paused=True), update_mask=["is_paused"]).is_paused
assert ids(dags.patch_dags("rep", m.DAG(is_paused=True)).dags, "is_paused") == [True]
assert ids(apis.DagStatsApi(api).get_dag_stats("etl").dags[0].stats, "count") == [0, 0, 1, 0]
errors = apis.ImportErrorApi(api)
assert "oops" in errors.get_import_error(errors.get_import_errors().import_errors[0].import_error_id).stack_trace

assert runs.post_dag_run("waits", m.DAGRun(dag_run_id="two", conf={"a": 1})).conf == {"a": 1}
assert ids(runs.get_dag_runs("~", state=["queued"]).dag_runs, "dag_run_id") == ["two"]
assert ids(runs.get_dag_runs_batch(m.ListDagRunsForm(dag_ids=["etl"], states=["success"])).dag_runs, "dag_run_id") == [
    "one"
]
assert runs.set_dag_run_note(*run, m.SetDagRunNote(note="fine")).note == runs.get_dag_run(*run).note == "fine"
assert str(runs.update_dag_run_state("waits", "two", m.UpdateDagRunState(state="failed")).state) == "failed"
runs.delete_dag_run("waits", "two")
assert runs.get_dag_runs("waits").total_entries == 0

assert instances.get_task_instances(*run, duration_gte=0.0, state=["success"]).total_entries == 3
assert instances.get_task_instance(*extract).rendered_fields["op_args"] == ["2099-01-02"]
assert instances.get_mapped_task_instance(*each, 1).map_index == 1
assert ids(instances.get_mapped_task_instances(*each).task_instances, "map_index") == [0, 1]
assert instances.get_task_instances_batch(m.ListTaskInstanceForm(task_ids=["load.each"])).total_entries == 2
assert [str(one["state"]) for one in instances.get_task_instance_tries(*extract).task_instances] == [
    "failed",
    "success",
]
assert instances.get_task_instance_try_details(*extract, 1).try_number == 1
assert instances.get_mapped_task_instance_tries(*each, 0).total_entries == 1
assert instances.get_mapped_task_instance_try_details(*each, 1, 1).map_index == 1
assert instances.get_task_instance_dependencies(*extract).dependencies == []
assert instances.get_mapped_task_instance_dependencies(*each, 0).dependencies == []
assert "try 2" in instances.get_log(*extract, 2).content
assert instances.get_extra_links(*extract).to_dict() == {}
assert instances.set_task_instance_note(*extract, m.SetTaskInstanceNote(note="a")).note == "a"
assert instances.set_mapped_task_instance_note(*each, 1, m.SetTaskInstanceNote(note="b")).note == "b"
xcoms = apis.XComApi(api)
assert ids(xcoms.get_xcom_entries(*extract).xcom_entries, "key") == ["return_value"]
assert xcoms.get_xcom_entry(*extract, "return_value").value == "[1, 2]"
assert len(dags.post_clear_task_instances("etl", m.ClearTaskInstances(only_failed=False)).task_instances) == 3
assert len(runs.clear_dag_run(*run, m.ClearDagRun(dry_run=True))["task_instances"]) == 3
failed = m.UpdateTaskState("failed")
marking = m.UpdateTaskInstancesState(dag_run_id="one", task_id="extract", include_downstream=True, new_state=failed)
assert len(dags.post_set_task_instances_state("etl", marking).task_instances) == 3
instances.patch_task_instance(*extract, m.UpdateTaskInstance(new_state=failed))
instances.patch_mapped_task_instance(
    *each, 1, update_task_instance=m.UpdateTaskInstance(dry_run=False, new_state=failed)
)
assert [str(one.state) for one in instances.get_task_instances(*run).task_instances] == ["success", "success", "failed"]

datasets, uri = apis.DatasetApi(api), "s3://shop/orders"
assert ids(datasets.get_datasets().datasets[0].producing_tasks, "task_id") == ["extract"]
assert ids(datasets.get_dataset(uri).consuming_dags, "dag_id") == ["report"]
(made,) = datasets.get_dataset_events(source_dag_id="etl").dataset_events[0].created_dagruns
assert runs.get_upstream_dataset_events("report", made.run_id).total_entries == 1
assert datasets.create_dataset_event(m.CreateDatasetEvent(dataset_uri=uri, extra={"a": 1})).extra == {"a": 1}

variables, connections, pools = apis.VariableApi(api), apis.ConnectionApi(api), apis.PoolApi(api)
variables.post_variables(m.Variable(key="k", value="1"))
assert variables.patch_variable("k", m.Variable(key="k", value="2")).value == variables.get_variable("k").value == "2"
variables.delete_variable("k")
assert variables.get_variables().total_entries == 0
connections.post_connection(m.Connection(connection_id="db", conn_type="postgres", password="hush-hush"))
connections.patch_connection("db", m.Connection(connection_id="db", conn_type="postgres", port=5), update_mask=["port"])
assert (connections.get_connection("db").port, "hush" in str(connections.get_connections())) == (5, False)
connections.delete_connection("db")
pools.post_pool(m.Pool(name="p", slots=1))
assert pools.patch_pool("p", m.Pool(name="p", slots=3)).open_slots == pools.get_pool("p").slots == 3
pools.delete_pool("p")
assert ids(pools.get_pools().pools, "name") == ["default_pool"]
dags.delete_dag("etl")
assert (runs.get_dag_runs("etl").total_entries, dags.get_dag("etl").is_paused) == (0, True)

api, stock = Client(depot), "s3://depot/stock"
dags, datasets, logs = apis.DAGApi(api), apis.DatasetApi(api), apis.EventLogApi(api)
assert datasets.get_dag_dataset_queued_event("both", stock).dag_id == "both"
assert ids(datasets.get_dag_dataset_queued_events("both").datasets, "uri") == [stock]
for delete in (
    lambda: datasets.delete_dag_dataset_queued_event("both", stock),
    lambda: datasets.delete_dag_dataset_queued_events("both"),
    lambda: datasets.delete_dataset_queued_events(stock),
):
    delete()
    datasets.create_dataset_event(m.CreateDatasetEvent(dataset_uri=stock))
assert datasets.get_dataset_queued_events(stock).total_entries == 1
(entry,) = logs.get_event_logs(dag_id="make", event="trigger_dag_run").event_logs
assert (logs.get_event_log(entry.event_log_id).owner, entry.run_id) == ("owner@acme.example", "one")
assert apis.DagWarningApi(api).get_dag_warnings(dag_id="both").total_entries == 1
dags.reparse_dag_file(dags.get_dag("make").file_token)
tried = apis.ConnectionApi(api).test_connection(m.Connection(connection_id="new", conn_type="generic"))
assert (tried.status, "no host and port" in tried.message) == (False, True)
print(json.dumps(sorted(called)))
