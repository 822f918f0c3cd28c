"""Calls version 2 through apache-airflow-client 3, on the `shop` and `depot` of conftest.py. Prints what it called."""

import json
import sys
from urllib.request import Request, urlopen

from airflow_client import client as c

shop, depot, password = sys.argv[1:]
called = set()


class Client(c.ApiClient):
    def __init__(self, url):
        host, login = url.removesuffix("/api"), json.dumps({"username": "any", "password": password}).encode()
        token = json.load(urlopen(Request(f"{host}/auth/token", login, {"Content-Type": "application/json"})))
        super().__init__(c.Configuration(host=host, access_token=token["access_token"]))

    def param_serialize(self, method, resource_path, **options):
        called.add((method, resource_path))
        return super().param_serialize(method, resource_path, **options)

    def newer(self, method, path, body=None, query=(), **names):
        """For an operation that came after this release of the client."""
        options = {"path_params": names, "query_params": query, "body": body, "auth_settings": ["HTTPBearer"]}
        headers = {"Content-Type": "application/json"}
        response = self.call_api(*self.param_serialize(method, f"/api/v2{path}", header_params=headers, **options))
        assert response.status == 200, response.read()
        return json.loads(response.read())


api = Client(shop)
dags, runs, instances, xcoms = c.DAGApi(api), c.DagRunApi(api), c.TaskInstanceApi(api), c.XComApi(api)
run, extract, each = ("etl", "one"), ("etl", "one", "extract"), ("etl", "one", "load.each")


def ids(rows, name):
    return [getattr(row, name) for row in rows]


assert c.VersionApi(api).get_version().version == "3.4.1"
assert c.MonitorApi(api).get_health().scheduler.status == "healthy"
assert ids(dags.get_dags(tags=["a", "b"], tags_match_mode="all").dags, "dag_id") == ["etl"]
assert ids(dags.get_dags(dag_id_pattern="E_L|w%s", order_by=["-dag_id"]).dags, "dag_id") == ["waits", "etl"]
assert ids(dags.get_dags(last_dag_run_state=c.DagRunState.SUCCESS, has_asset_schedule=False).dags, "dag_id") == ["etl"]
assert dags.get_dag("etl").timetable_periodic
assert (dags.get_dag_details("etl").params["size"]["value"], dags.get_dag_details("report").catchup) == (2, True)
assert dags.get_dag_tags(order_by=["-name"]).tags == ["b", "a"]
assert dags.patch_dag("waits", c.DAGPatchBody(is_paused=True)).is_paused
assert ids(dags.patch_dags(c.DAGPatchBody(is_paused=True), dag_id_pattern="rep").dags, "is_paused") == [True]
assert 'DAG("etl"' in c.DagSourceApi(api).get_dag_source("etl", version_number=1).content
assert ids(c.DagStatsApi(api).get_dag_stats(dag_ids=["etl"]).dags[0].stats, "count") == [0, 0, 1, 0]
assert c.DagVersionApi(api).get_dag_versions("etl").dag_versions == [c.DagVersionApi(api).get_dag_version("etl", 1)]
assert ids(c.TaskApi(api).get_tasks("etl").tasks, "is_mapped") == [False, True]
assert c.TaskApi(api).get_task("etl", "extract").retries == 1
errors = c.ImportErrorApi(api)
assert "oops" in errors.get_import_error(errors.get_import_errors().import_errors[0].import_error_id).stack_trace

assert runs.trigger_dag_run("waits", c.TriggerDAGRunPostBody(dag_run_id="two", conf={"a": "b"})).state == "queued"
assert ids(runs.get_dag_runs("~", conf_contains='"b"').dag_runs, "dag_run_id") == ["two"]
assert ids(runs.get_dag_runs("~", run_type=["asset_triggered"]).dag_runs, "dag_id") == ["report"]
assert ids(
    runs.get_list_dag_runs_batch("~", c.DAGRunsBatchBody(dag_ids=["etl"], duration_gt=0)).dag_runs, "dag_run_id"
) == ["one"]
assert runs.patch_dag_run(*run, c.DAGRunPatchBody(note="fine")).note == runs.get_dag_run(*run).note == "fine"
runs.delete_dag_run("waits", "two")
assert runs.get_dag_runs("waits").total_entries == 0

assert instances.get_task_instances("~", "~", dag_id_prefix_pattern="et", order_by=["-duration"]).total_entries == 3
assert instances.get_task_instance(*extract).rendered_fields["op_args"] == ["2099-01-02"]
assert instances.get_mapped_task_instance(*each, 1).map_index == 1
assert ids(instances.get_mapped_task_instances(*each).task_instances, "map_index") == [0, 1]
assert instances.get_task_instances_batch("~", "~", c.TaskInstancesBatchBody(task_ids=["load.each"])).total_entries == 2
assert ids(instances.get_task_instance_tries(*extract).task_instances, "state") == ["failed", "success"]
assert instances.get_task_instance_try_details(*extract, 1).try_number == 1
assert instances.get_mapped_task_instance_tries(*each, 0).total_entries == 1
assert instances.get_mapped_task_instance_try_details(*each, 1, 1).map_index == 1
assert instances.get_task_instance_dependencies(*extract).dependencies == []
assert instances.get_task_instance_dependencies_by_map_index(*each, 0).dependencies == []
assert "try 2" in instances.get_log(*extract, 2).to_json()
assert instances.get_extra_links(*extract).extra_links == {}
assert xcoms.get_xcom_entries("etl", "~", "~").total_entries == 3
xcoms.create_xcom_entry("etl", "extract", "one", c.XComCreateBody(key="k", value=1))
assert xcoms.update_xcom_entry("etl", "extract", "one", "k", c.XComUpdateBody(value={"a": 2})).value == {"a": 2}
assert xcoms.get_xcom_entry("etl", "extract", "one", "k").actual_instance.value == {"a": 2}
xcoms.delete_xcom_entry("etl", "extract", "one", "k")
assert ids(xcoms.get_xcom_entries(*extract).xcom_entries, "key") == ["return_value"]
clearing = c.ClearTaskInstancesBody(only_failed=False, task_ids=[c.ClearTaskInstancesBodyTaskIdsInner("load.each")])
assert ids(instances.post_clear_task_instances("etl", clearing).task_instances, "task_id") == ["load.each"] * 2
# The client cannot tell which of its two schemas any task instance has.
assert runs.clear_dag_run_without_preload_content(*run, c.DAGRunClearBody()).json()["total_entries"] == 3
failing = c.PatchTaskInstanceBody(new_state="failed", include_downstream=True)
assert instances.patch_task_instance_dry_run(*extract, failing).total_entries == 3
assert instances.patch_task_instance_dry_run_by_map_index(*each, 0, failing).total_entries == 1
assert ids(instances.patch_task_instance(*extract, c.PatchTaskInstanceBody(note="a")).task_instances, "note") == ["a"]
instances.patch_task_instance_by_map_index(*each, 1, failing)
assert ids(instances.get_task_instances(*run).task_instances, "state") == ["success", "success", "failed"]

assets = c.AssetApi(api)
(asset,) = assets.get_assets().assets
assert (ids(asset.producing_tasks, "task_id"), ids(assets.get_asset(asset.id).scheduled_dags, "dag_id")) == (
    ["extract"],
    ["report"],
)
(made,) = assets.get_asset_events(source_dag_id="etl").asset_events[0].created_dagruns
assert runs.get_upstream_asset_events("report", made.run_id).total_entries == 1
assert assets.create_asset_event(c.CreateAssetEventsBody(asset_id=asset.id, extra={"a": 1})).extra == {"a": 1}

backfills = c.BackfillApi(api)
wish = c.BackfillPostBody(dag_id="daily", from_date="2026-01-01T00:00:00Z", to_date="2026-01-02T00:00:00Z")
assert backfills.create_backfill_dry_run(wish).total_entries == 2
made = backfills.create_backfill(wish).id
assert (backfills.pause_backfill(made).is_paused, backfills.unpause_backfill(made).is_paused) == (True, False)
assert api.newer("GET", "/backfills/{id}/dag_runs", id=made)["total_entries"] == 2
assert backfills.cancel_backfill(made).completed_at
assert backfills.list_backfills("daily").backfills == [backfills.get_backfill(made)]

variables, connections, pools = c.VariableApi(api), c.ConnectionApi(api), c.PoolApi(api)
variables.post_variable(c.VariableBody(key="k", value="1"))
assert (
    variables.patch_variable("k", c.VariableBody(key="k", value="2")).value == variables.get_variable("k").value == "2"
)
variables.delete_variable("k")
assert variables.get_variables().total_entries == 0
connections.post_connection(c.ConnectionBody(connection_id="db", conn_type="postgres", password="hush-hush"))
connections.patch_connection(
    "db", c.ConnectionBody(connection_id="db", conn_type="postgres", port=5), update_mask=["port"]
)
assert (connections.get_connection("db").port, "hush" in str(connections.get_connections())) == (5, False)
connections.delete_connection("db")
pools.post_pool(c.PoolBody(name="p", slots=1))
assert (
    pools.patch_pool("p", c.PoolPatchBody(slots=3), update_mask=["slots"]).open_slots == pools.get_pool("p").slots == 3
)
pools.delete_pool("p")
assert ids(pools.get_pools().pools, "name") == ["default_pool"]
for call, body, entity in (
    (variables.bulk_variables, c.BulkBodyVariableBody, {"key": "n", "value": "1"}),
    (connections.bulk_connections, c.BulkBodyConnectionBody, {"connection_id": "n", "conn_type": "fs"}),
    (pools.bulk_pools, c.BulkBodyPoolBody, {"name": "n", "slots": 1}),
):
    actions = [{"action": name, "entities": [entity]} for name in ("create", "create", "update", "delete")]
    reply = call(body.from_dict({"actions": actions}))
    assert (reply.create.success, reply.update.success, reply.delete.success) == (["n"],) * 3
    assert [error["status_code"] for error in reply.create.errors] == [409]
dags.delete_dag("etl")
assert (runs.get_dag_runs("etl").total_entries, dags.get_dag("etl").is_paused) == (0, True)

api = Client(depot)
dags, runs, instances, assets = c.DAGApi(api), c.DagRunApi(api), c.TaskInstanceApi(api), c.AssetApi(api)
run, count, ask = ("make", "one"), ("make", "one", "count"), ("ask", "one", "ask", -1)
(stock,) = assets.get_assets(dag_ids=["make"]).assets
assert assets.get_asset_aliases(name_pattern="test").asset_aliases == stock.aliases
assert assets.get_asset_alias(stock.aliases[0].id)["name"] == "latest"
assert assets.get_dag_asset_queued_event("both", stock.id).dag_id == "both"
assert ids(assets.get_dag_asset_queued_events("both").queued_events, "asset_id") == [stock.id]
for delete in (
    lambda: assets.delete_dag_asset_queued_event("both", stock.id),
    lambda: assets.delete_dag_asset_queued_events("both"),
    lambda: assets.delete_asset_queued_events(stock.id),
):
    delete()
    assert assets.get_asset_queued_events(stock.id).total_entries == 0
    assets.create_asset_event(c.CreateAssetEventsBody(asset_id=stock.id))

of_task, of_asset = c.TaskStateStoreApi(api), c.AssetStateStoreApi(api)
assert of_task.get_task_state_store("cursor", *count).value == 7
of_task.set_task_state_store("a/b", *count, c.TaskStateStoreBody(value=[1]))
of_task.patch_task_state_store("a/b", *count, c.TaskStateStorePatchBody(value=[2]))
of_task.delete_task_state_store("cursor", *count)
assert ids(of_task.list_task_state_store(*count).task_state_store, "value") == [[2]]
of_task.clear_task_state_store(*count, all_map_indices=True)
assert of_task.list_task_state_store(*count).total_entries == 0
of_asset.set_asset_state_store("seen", stock.id, c.AssetStateStoreBody(value="by hand"))
assert of_asset.get_asset_state_store("seen", stock.id).value == "by hand"
assert (
    assets.materialize_asset(stock.id, c.MaterializeAssetBody(dag_run_id="two", partition_key="north")).dag_id == "make"
)
lines = runs.wait_dag_run_until_finished_without_preload_content("make", "two", 0.1, ["count", "pack.label"]).data
assert json.loads(lines.splitlines()[-1]) == {"state": "success", "results": {"count": "by hand", "pack.label": [1, 2]}}
of_asset.delete_asset_state_store("seen", stock.id)
of_asset.clear_asset_state_store(stock.id)
assert of_asset.list_asset_state_store(stock.id).total_entries == 0

assert ids(instances.get_hitl_details("~", "~", subject_search="ship").hitl_details, "subject") == ["Ship it?"]
instances.update_hitl_detail(*ask, c.UpdateHITLDetailPayload(chosen_options=["Approve"]))
assert instances.get_hitl_detail(*ask).chosen_options == ["Approve"]
assert instances.get_hitl_detail_try_detail(*ask, 1).task_instance.try_number == 1
assert instances.get_hitl_details("~", "~", responded_by_user_name=["owner@acme.example"]).total_entries == 1

dags.favorite_dag("make")
assert ids(dags.get_dags(is_favorite=True).dags, "dag_id") == ["make"]
dags.unfavorite_dag("make")
assert not dags.get_dag_details("make").is_favorite
c.DAGParsingApi(api).reparse_dag_file(dags.get_dag("make").file_token)
assert ids(c.DagWarningApi(api).list_dag_warnings().dag_warnings, "dag_id") == ["both"]
(entry,) = c.EventLogApi(api).get_event_logs(run_id="two").event_logs
assert c.EventLogApi(api).get_event_log(entry.event_log_id).event == "materialize_asset"
numbers = [("base_version_number", 1), ("target_version_number", 2)]
(change,) = api.newer("GET", "/dags/{id}/dagVersions/diff", query=numbers, id="make")["changes"]
assert (change["path"], change["before_value"], change["after_value"]) == ("/description", "old", "new")
pausing = {"actions": [{"action": "update", "entities": [{"dag_id": "make", "scheduling_state": "paused"}]}]}
assert api.newer("PATCH", "/dags/bulk", pausing)["update"]["success"] == ["make"]

failing = c.PatchTaskInstanceBody(new_state="failed")
assert instances.patch_task_group_instances_dry_run(*run, "pack", failing).total_entries == 3
assert ids(instances.patch_task_group_instances(*run, "pack", failing).task_instances, "state") == ["failed"] * 3
instances.delete_task_instance(*run, "pack.box")
actions = [
    {"action": "update", "entities": [{"task_id": "count", "note": "seen"}]},
    {"action": "delete", "entities": [{"task_id": "pack.label", "map_index": 1}]},
]
reply = instances.bulk_task_instances(*run, c.BulkBodyBulkTaskInstanceBody.from_dict({"actions": actions}))
assert (reply.update.success, reply.delete.success) == (["make.one.count[-1]"], ["make.one.pack.label[1]"])
assert ids(instances.get_task_instances(*run).task_instances, "note") == ["seen", None]
cleared = runs.clear_dag_runs_without_preload_content(
    "make", c.BulkDAGRunClearBody(partition_key="north", dry_run=False)
)
assert [(row["dag_run_id"], row["state"]) for row in cleared.json()["dag_runs"]] == [("two", "queued")]
assert runs.clear_dag_run_partitions("make", c.ClearPartitionsBody(run_id="two", dry_run=False)).dag_runs_cleared == 1
actions = [
    {"action": "update", "entities": [{"dag_id": "make", "dag_run_id": "two", "state": "failed"}]},
    {"action": "delete", "entities": [{"dag_id": "make", "dag_run_id": "one"}]},
]
assert runs.bulk_dag_runs("~", c.BulkBodyBulkDAGRunBody.from_dict({"actions": actions})).delete.success == ["make.one"]
assert [(row.state, row.partition_key) for row in runs.get_dag_runs("make").dag_runs] == [("failed", None)]

connections = c.ConnectionApi(api)
hostless = {"connection_id": "new", "conn_type": "generic"}
assert "no host and port" in connections.test_connection(c.ConnectionBody(**hostless)).message
queued = connections.enqueue_connection_test(c.ConnectionTestRequestBody(**hostless, commit_on_success=True))
assert connections.get_connection_test(queued.token).state == "failed"
assert ids(connections.get_connections().connections, "connection_id") == ["near"]
connections.create_default_connections()
assert connections.get_connection("fs_default").conn_type == "fs"
print(json.dumps(sorted(called)))
