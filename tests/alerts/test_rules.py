"""Rules, and the channels that they tell."""

import base64
import hmac
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from receivers import Hook, Hooks, body_of
from support import code, says, submit, until, zipped

MOODY = """
    from airflow.datasets import Dataset
    for name, tags in (("sales", ["money"]), ("stock", [])):
        with DAG(name, schedule=None, tags=tags):
            @task(outlets=[Dataset(f"s3://{name}")])
            def work(dag_run):
                print("the last words")
                wait_for("go") if dag_run.conf.get("waits") else None
                if "error" in dag_run.conf:
                    raise ValueError(dag_run.conf["error"])
            work()
"""
FAIL = {"error": "broken"}
KEY = "0123456789abcdef" * 2


def channel(project, kind, target, status=201, **more):
    return project.own("POST", "/channels", status, name=uuid.uuid4().hex, kind=kind, target=target, **more)


@pytest.fixture
def watch(project, hooks):
    """Makes a rule, and gives the webhook that it tells."""
    project.deploy(MOODY)

    def make(event, *answers, **fields):
        hook = Hook(hooks, *answers)
        hook.channel = channel(project, "webhook", hook.url)
        hook.rule = project.own(
            "POST", "/rules", 201, event=event, channels=[hook.channel["name"]], **{"group_minutes": 0} | fields
        )
        return hook

    return make


def test_a_new_project_tells_its_creator_of_a_failed_run(server, mailbox):
    server.project(org="fresh").deploy(MOODY).run("sales", conf=FAIL)
    assert mailbox.subjects("owner@fresh.example") == ["sales failed"]
    assert all(
        words in body_of(mailbox.of("owner@fresh.example")[0]) for words in ("ValueError: broken", "the last words")
    )


def test_failures_and_recoveries_of_a_project_a_tag_and_a_dag(project, watch):
    every, tagged, named = watch("run_failed"), watch("task_failed", tag="money"), watch("recovered", dag_id="stock")
    for conf in ({}, FAIL, {}, {}):
        for dag_id in ("sales", "stock"):
            project.run(dag_id, conf=conf)
    project.run("sales", conf=FAIL)
    assert len(project.messages(6)) == 6
    assert every.titles() == ["sales failed", "stock failed", "sales failed"]
    assert (tagged.titles(), named.titles()) == (["work of sales failed"] * 2, ["stock has recovered"])


def test_repeats_are_grouped_and_a_muted_rule_is_silent(project, watch):
    grouped, muted = watch("run_failed", group_minutes=60), watch("run_failed")
    project.own("POST", mute := f"/rules/{muted.rule['id']}/mute", minutes=60)
    for _ in range(3):
        project.run("sales", conf=FAIL)
    project.run("stock", conf=FAIL)
    assert (grouped.titles(2), muted.calls) == (["sales failed", "stock failed"], [])
    project.server.shell(f"""
        from django.utils.timezone import now
        from apps.alerts.models import Incident
        Incident._base_manager.filter(rule={grouped.rule["id"]}, repeats__gt=0).update(due_at=now(), quiet_until=now())
    """)
    assert grouped.titles(3)[2] == "sales failed (2 more times)"
    assert project.own("POST", mute, minutes=0)["muted_until"] is None
    project.run("stock", conf=FAIL)
    assert muted.titles() == ["stock failed"]


def test_a_run_that_passes_a_limit_or_its_usual_time(project, watch):
    for _ in range(3):
        project.run("sales")
    limited = watch("ran_long", minutes=0.02)
    run = project.trigger("sales", conf={"waits": True}).wait_for_log("work", "the last words")
    assert limited.titles() == ["sales has run for over 1 s"]
    project.own("DELETE", f"/rules/{limited.rule['id']}", 204)
    project.server.shell(f"""
        from datetime import timedelta
        from django.db.models import F
        from apps.runs.models import DagRun
        DagRun._base_manager.filter(run_id={run.run_id!r}).update(started_at=F("started_at") - timedelta(minutes=5))
    """)
    (alert,) = watch("ran_long").wait()
    assert (alert["title"].startswith("sales has run for over 1 min"), alert["log"]) == (True, "the last words")
    project.set("go")
    run.wait()
    assert len(project.messages()) == 2


def test_no_success_by_a_time_of_day_even_if_no_run_began(project, watch):
    zone = "Asia/Tokyo" if datetime.now(UTC).hour < 12 else "America/Lima"  # Far from its midnight.
    project.run("stock")
    due = datetime.now(ZoneInfo(zone)) + timedelta(seconds=5)
    done, idle = (
        watch("no_success", dag_id=name, time_of_day=f"{due:%X}", time_zone=zone) for name in ("stock", "sales")
    )
    (alert,) = idle.wait()
    assert (alert["title"], alert["facts"]["Last run"]) == (f"sales has not succeeded by {due:%H:%M}", "None")
    assert (len(project.messages()), done.calls) == (1, [])


def test_a_stale_asset_and_a_full_disk(project, watch):
    project.run("sales")
    assert watch("asset_stale", asset="s3://sales", minutes=0.02).titles() == [
        "s3://sales has not been updated for 1 s"
    ]
    assert "% full" in watch("disk_full", percent=1).titles()[0]


def test_a_file_that_stops_importing_a_failed_deployment_and_a_failed_sync(project, watch, own_port):
    files, deployments = watch("file_broke"), watch("deployment_failed")
    for text in ("one", "two"):
        project.deploy({"dags/dag.py": code("oops"), "dags/fine.py": says(text)}, clean=False)
    project.built(project.upload(zipped({"dags/fine.py": says("three"), "requirements.txt": "not a requirement!"})))
    deployments.wait()
    project.own("PUT", "/git", url=f"http://127.0.0.1:{own_port}/gone.git")
    assert deployments.titles(2) == ["Deployment 4 failed", "The git sync failed"]
    (alert,) = files.wait()
    assert (alert["title"], "NameError" in alert["error"]) == ("dags/dag.py stopped importing", True)


def test_slack_gets_users_text_as_text(project, hooks):
    hook, text = Hook(hooks), "<!channel> *loud* <https://evil.example|click>"
    project.own("POST", "/rules", 201, event="run_failed", channels=[channel(project, "slack", hook.url)["name"]])
    run = project.deploy(MOODY).run("sales", conf={"error": text})
    ((block,),) = [each["blocks"] for each in hook.wait()]
    *texts, link = (leaf for part in block["elements"] for leaf in part["elements"])
    assert (block["type"], {each["type"] for each in texts}) == ("rich_text", {"text"})
    assert f"ValueError: {text}" in [each["text"] for each in texts]
    assert link["url"].startswith(run.page.rpartition("/")[0])
    assert hook.url not in str(project.own("GET", "/channels"))


def test_pagerduty_gets_one_trigger_and_then_its_resolution_in_order(project, hooks):
    hook = Hook(hooks, (500, {}))
    project.own(
        "POST", "/rules", 201, event="run_failed", channels=[channel(project, "pagerduty", KEY, url=hook.url)["name"]]
    )
    project.deploy(MOODY)
    for conf in (FAIL, FAIL, {}, FAIL):
        project.run("sales", conf=conf)
    events = hook.wait(4)
    assert [each["event_action"] for each in events] == ["trigger", "trigger", "resolve", "trigger"]
    assert len({(each["routing_key"], each["dedup_key"]) for each in events}) == 1
    assert (
        events[0]["payload"].items()
        >= {"summary": "sales failed", "severity": "error", "source": f"acme/{project.slug}"}.items()
    )


def test_a_webhook_is_signed_and_tried_again_under_one_id(project, watch):
    hook = watch("run_failed", (503, {}), (429, {"Retry-After": "1"}))
    project.own("POST", f"/channels/{hook.channel['id']}/test", 202)
    (message,) = project.messages()
    assert [each["result"] for each in message["attempts"]] == [
        "It answered 503",
        "It answered 429",
        "Sent. It answered 200.",
    ]
    key = base64.b64decode(hook.channel["signing_secret"].removeprefix("whsec_"))
    for call in hook.calls:
        signed = f"{call.headers['webhook-id']}.{call.headers['webhook-timestamp']}.".encode() + call.body
        assert (
            call.headers["webhook-signature"] == f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
        )
    assert len({call.headers["webhook-id"] for call in hook.calls}) == 1


def test_the_egress_rule_holds_after_a_redirect_and_for_what_a_name_resolves_to(project, hooks):
    with Hooks() as closed:
        allowed, private = Hook(hooks), Hook(closed)
        targets = [Hook(hooks, (307, {"Location": each.url})).url for each in (allowed, private)]
        for target in (*targets, private.url.replace("127.0.0.1", "localhost")):
            response = project.http.post(
                f"{project.own_api}/channels", json={"name": target, "kind": "webhook", "target": target}
            )
            assert response.ok or "is a private address" in response.text
            if response.ok:
                project.own("POST", f"/channels/{response.json()['id']}/test", 202)
        sent, *refused = project.messages(2)
        assert (sent["status"], len(allowed.calls), private.calls) == ("sent", 1, [])
        assert all("is a private address" in each["attempts"][0]["result"] for each in refused)


def test_a_channel_that_hangs_delays_no_task_and_no_other_alert(project, watch):
    hangs, other = watch("run_failed"), watch("run_failed")
    hangs.may_answer.clear()
    for _ in range(6):
        project.run("sales", conf=FAIL)
    assert len(other.wait(6)) == 6
    hangs.may_answer.set()
    assert {each["status"] for each in project.messages(12)} == {"sent"}


@pytest.mark.parametrize(
    ("kind", "target", "words"),
    [
        ("email", "a@example.com, b", "“b” is not an email address"),
        ("slack", "hooks.slack.com/x", "must be a URL"),
        ("webhook", "https://example.com/\r\nX: y", "must be a URL"),
        ("webhook", "http://127.0.0.1:9/", "is a private address"),
        ("pagerduty", "short", "32 letters and digits"),
    ],
)
def test_a_wrong_channel_is_refused_when_it_is_saved(project, kind, target, words):
    assert words in channel(project, kind, target, 400)["detail"]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"event": "run_failed", "dag_id": "typo"}, "no DAG typo"),
        ({"event": "run_failed", "minutes": 5}, "takes no minutes"),
        ({"event": "run_failed", "channels": ["typo"]}, "no channel typo"),
        ({"event": "no_success"}, "needs time_of_day"),
        ({"event": "no_success", "time_of_day": "09:00", "time_zone": "Mars"}, "is not a time zone"),
        ({"event": "asset_stale", "asset": "typo", "minutes": 1}, "no asset typo"),
    ],
)
def test_a_wrong_rule_is_refused_when_it_is_saved(project, rule, words):
    assert words in project.own("POST", "/rules", 400, **{"channels": ["owner@acme.example"]} | rule)["detail"]
    assert project.own("GET", "/rules")["rules"] == []


def test_the_page_makes_tests_mutes_and_deletes(project, visitor, hooks):
    hook, page = Hook(hooks), f"{project.page}/alerts"
    assert "must be a URL" in submit(visitor, page, action="add_channel", kind="slack", name="<i>", target="x").text
    submit(visitor, page, action="add_channel", kind="slack", name="<i>", target=hook.url)
    assert (
        "&lt;i&gt;"
        in submit(visitor, page, action="add_rule", event="ran_long", minutes="90", channels="<i>", dag_id="").text
    )
    (rule,), slack = project.own("GET", "/rules")["rules"], project.own("GET", "/channels")["channels"][1]
    submit(visitor, page, action=f"test_channel:{slack['id']}")
    assert hook.wait()[0]["text"].endswith("A test of the channel &lt;i&gt;")
    assert "Muted until" in submit(visitor, page, action=f"mute_rule:{rule['id']}", **{f"mute_{rule['id']}": 60}).text
    assert "has no other channel" in submit(visitor, page, action=f"delete_channel:{slack['id']}").text
    submit(visitor, page, action=f"delete_rule:{rule['id']}")
    submit(visitor, page, action=f"delete_channel:{slack['id']}")
    until(lambda: len(project.own("GET", "/channels")["channels"]) == 1)


def test_a_page_stays_open_while_its_task_still_fails_or_its_run_still_hangs(project, hooks):
    failing, hanging = Hook(hooks), Hook(hooks)
    for hook, rule in ((failing, {"event": "task_failed"}), (hanging, {"event": "ran_long", "minutes": 0.05})):
        project.own("POST", "/rules", 201, channels=[channel(project, "pagerduty", KEY, url=hook.url)["name"]], **rule)
    project.deploy("""
        with DAG("tidy", schedule=None):
            work = task(lambda dag_run: wait_for("go") if dag_run.conf["n"] < 0 else 1 / dag_run.conf["n"], task_id="work")
            work() >> EmptyOperator(task_id="cleanup", trigger_rule="all_done")
    """)
    hung = project.trigger("tidy", conf={"n": -1})
    hanging.wait()
    for _ in range(2):
        assert project.run("tidy", conf={"n": 0}).state == "success"
    until(
        lambda: (
            project.server.shell("from apps.alerts.models import Occurrence as O; print(O._base_manager.count())")
            == "0"
        )
    )
    assert not any(each["title"].startswith("Resolved") for each in project.messages(2))
    project.set("go")
    hung.succeeded()
    until(lambda: [hook.wait()[-1]["event_action"] for hook in (failing, hanging)] == ["resolve"] * 2)


def test_grouping_holds_back_no_other_trouble_and_no_failure_after_a_recovery(project, watch):
    hook = watch("run_failed", group_minutes=60)
    for event in ("recovered", "file_broke", "deployment_failed"):
        project.own("POST", "/rules", 201, event=event, channels=[hook.channel["name"]])
    for conf in (FAIL, {}, FAIL):
        project.run("sales", conf=conf)
    for count, names in enumerate(("a", "ab"), 4):
        project.deploy({f"dags/{name}.py": code("oops") for name in names}, clean=False)
        hook.wait(count)
    archive = {"archive": ("a.zip", zipped({"dags/c.py": code("oops")}))}
    project.http.post(project.deployments, {"strict": "true"}, files=archive)
    broken = [f"dags/{name}.py stopped importing" for name in "ab"]
    assert hook.titles(6) == ["sales failed", "sales has recovered", "sales failed", *broken, "Deployment 4 failed"]


def test_a_message_that_waits_to_be_tried_again_holds_up_no_other(project, watch):
    hook = watch("run_failed", (503, {"Retry-After": "600"}))
    for _ in range(2):
        project.own("POST", f"/channels/{hook.channel['id']}/test", 202)
    until(lambda: [each["status"] for each in project.own("GET", "/messages")["messages"]] == ["sent", "waiting"])
