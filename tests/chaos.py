"""Seeded faults in a cluster under load, and the promises that must hold after them."""

import itertools
import os
import random
import re
import shutil
import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import requests

from cluster import HUB, S3, disk
from receivers import Mailbox
from support import code, until, with_token, zipped

MAIL_PORT, STEP = 2525, 3
SETTINGS = {"EMAIL_URL": f"smtp://{HUB}:{MAIL_PORT}"}
DAGS = """
    import fcntl, random

    def record(ti, what):
        with open("/data/records/all", "a") as file:
            file.write(f"{ti.dag_id} {ti.run_id} {ti.task_id} {ti.map_index} {ti.try_number} {what}\\n")

    @task(retries=50, retry_delay=0)
    def work(given=None, length=0, ti=None):
        record(ti, "began")
        with open(f"/data/records/{ti.id}", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                record(ti, "overlapped")
            print("x" * length)
            time.sleep(random.random() * 1.5)
            Variable.get("anything", None)
        return ["y" * length, 2]

    with DAG("clockwork", schedule=timedelta(seconds=%d), start_date=datetime.fromisoformat(%r), catchup=True):
        work() >> [work(), work()] >> work()
    with DAG("asked", schedule=None):
        work.expand(given=work(length=300_000)) >> work()
    with DAG("doomed", schedule=None):
        BashOperator(task_id="fail", bash_command="exit 1", email="team@example.com")
"""


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Faults:
    """Each begins as it is entered, and ends as it is left."""

    def __init__(self, cluster, chance):
        self.cluster, self.chance = cluster, chance
        self.kinds = {
            **{f"{how} {part}": (self._harm, how, part) for how in ("kill", "freeze") for part in self._PARTS},
            "stop a worker's machine": (self._reboot,),
            "restart Redis empty": (self._redis,),
            "restart PostgreSQL": (self._postgres,),
            "cut a worker off": (self._partition,),
            "fill every disk": (self._fill,),
            "stop storage": (self._storage,),
        }

    _PARTS = {
        "worker": "dagyard worker",
        "sandbox": "dagyard_runner",
        "scheduler": "dagyard scheduler",
        "web": "gunicorn",
    }

    def __call__(self, kind):
        method, *arguments = self.kinds[kind]
        return contextmanager(method)(*arguments)

    def _harm(self, how, part):
        of = f"worker {self.cluster.busiest()}" if part in ("worker", "sandbox") else part
        pids = until(lambda: self.cluster.pids(self._PARTS[part], of if part != "sandbox" else ""))
        _signal(pids, signal.SIGKILL if how == "kill" else signal.SIGSTOP)
        yield
        if how == "freeze":
            _signal(pids, signal.SIGCONT)

    def _reboot(self):
        (supervisor := self.cluster.processes[f"worker {(number := self.cluster.busiest())}"]).kill()
        supervisor.wait()
        yield
        self.cluster.start_worker(number, *self.cluster.options[number - 1])

    def _redis(self):
        self.cluster.processes["redis"].kill()
        yield
        self.cluster.start_redis()

    def _postgres(self):
        (server := self.cluster.processes["postgres"]).send_signal(self.chance.choice([signal.SIGINT, signal.SIGQUIT]))
        server.wait()
        yield
        self.cluster.revive_postgres()

    def _partition(self):
        self.cluster.cut_off(number := self.cluster.busiest())
        yield
        self.cluster.cut_off(number, "del")

    def _fill(self):
        for folder in self.cluster.disks.values():
            with (folder / "filler").open("wb", buffering=0) as filler, suppress(OSError):
                os.posix_fallocate(filler.fileno(), 0, max(1, shutil.disk_usage(folder).free - 2**22))
                filler.seek(0, os.SEEK_END)
                while filler.write(bytes(4096)):
                    pass
        yield
        for folder in self.cluster.disks.values():
            (folder / "filler").unlink()
        self.cluster.revive_postgres()

    def _storage(self):
        self.cluster.routes.addr("del", index=1, address=S3, prefixlen=32)
        yield
        self.cluster.routes.addr("add", index=1, address=S3, prefixlen=32)


class Load(ExitStack):
    """A DAG on a schedule, runs by API, runs that fail and send mail, and deployments."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.project = cluster, cluster.project()
        self.accepted, self.deployments, self.statuses, self._done = set(), [], Counter(), threading.Event()
        self.source = code(DAGS % (STEP, datetime.now(UTC).replace(microsecond=0).isoformat()))

    def __enter__(self):
        ((self.pk,),) = self.cluster.sql("SELECT id FROM projects_project WHERE slug = %s", self.project.slug)
        self.records = disk(self.cluster.disks["shared"] / f"disks/{self.pk}/data/records", 200) / "all"
        self.mailbox = self.enter_context(Mailbox(MAIL_PORT, host=HUB))
        self.project.deploy({"dags/all.py": self.source})
        for dag_id in ("clockwork", "asked", "doomed"):
            self.project.unpause(dag_id)
        self._asker = threading.Thread(target=self._ask, daemon=True)
        self._asker.start()
        return self

    def _ask(self):
        session = with_token(self.cluster.tokens["acme"])
        for number in itertools.takewhile(lambda _: not self._done.wait(1.5), itertools.count()):
            dag_id = "asked" if number % 3 else "doomed"
            with suppress(requests.RequestException):
                if number % 20 == 10:
                    archive = zipped({"dags/all.py": f"{self.source}# {number}"})
                    response = session.post(self.project.deployments, files={"archive": ("a.zip", archive)}, timeout=60)
                    self.deployments += [response.json()["number"]] if response.ok else []
                else:
                    url = f"{self.project.api}/v2/dags/{dag_id}/dagRuns"
                    response = session.post(url, json={"dag_run_id": f"n{number}"}, timeout=60)
                    self.accepted |= {(dag_id, f"n{number}")} if response.ok else set()
                self.statuses[response.status_code] += 1

    def has_caught_up(self, moment):
        """Whether all that was due by then has ended."""
        with suppress(Exception):  # PostgreSQL may still be starting.
            ((is_done,),) = self.cluster.sql(_CAUGHT_UP, moment, moment)
            return is_done and self.cluster.healthy()

    def finish(self):
        self._done.set()
        self._asker.join()
        moment = datetime.now(UTC)
        until(lambda: self.has_caught_up(moment), "every run to end")
        until(lambda: not self.cluster.sql(_UNSENT), "every alert to leave")
        until(lambda: not self.cluster.sql(_BUILDING), "every deployment to be built")
        return moment

    def check(self):
        """Returns some counts, once every promise is seen to hold."""
        moment, sql = self.finish(), self.cluster.sql
        runs = {(dag_id, run_id): state for dag_id, run_id, state in sql(_RUNS, self.pk, moment)}
        assert self.accepted <= runs.keys(), "a run was accepted and lost"
        assert {(dag_id, state) for (dag_id, _), state in runs.items()} == {
            ("clockwork", "success"),
            ("asked", "success"),
            ("doomed", "failed"),
        }
        dates = [date for (date,) in sql(_DATES, self.pk)]
        assert {later - earlier for earlier, later in itertools.pairwise(dates)} == {timedelta(seconds=STEP)}
        assert not sql("SELECT FROM runs_tasktry GROUP BY instance_id, number HAVING count(*) > 1")
        for deployment in map(self.project.deployment, self.deployments):
            assert deployment["status"] in ("active", "superseded"), deployment
        assert not sql("SELECT error FROM deployments_dagfile WHERE error <> '' AND project_id = %s", self.pk)

        records = [line.split() for line in self.records.read_text().splitlines()]
        assert not [each for each in records if each[-1] == "overlapped"], "a task ran twice at once"
        began, outcomes = defaultdict(list), defaultdict(dict)
        for *name, number, _ in records:
            began[tuple(name)].append(int(number))
        for *name, number, state, error in sql(_TRIES, self.pk, moment):
            outcomes[tuple(name)][number] = state
            if state != "success":
                path = f"/dags/{name[0]}/dagRuns/{quote(name[1])}/taskInstances/{name[2]}/logs/{number}"
                assert error
                assert error.rpartition(": ")[2] in self.project.request("GET", path, api=1, map_index=name[3]).text
        unbegun = 0
        for name, tries in outcomes.items():
            if name[0] != "doomed":
                assert [state for _, state in sorted(tries.items())] == ["failed"] * (len(tries) - 1) + ["success"]
                assert began[name] == sorted(set(began[name])), f"a try of {name} ran twice"
                assert began[name][-1] == len(tries), f"{name} ran again after its success"
                unbegun += len(tries) - len(began[name])

        told = Counter(
            run_id
            for mail in self.mailbox.of("team@example.com")
            for run_id in set(re.findall(r"/runs/(n\d+)", mail.get_body(("plain",)).get_content()))
        )
        doomed = [run_id for dag_id, run_id in runs if dag_id == "doomed"]
        assert set(doomed) <= told.keys(), "an alert never left"
        assert self.statuses.keys() <= {200, 202, 503}
        tries = sum(map(len, outcomes.values()))
        return {
            "runs": len(runs),
            "tries": tries,
            "tries that died": tries - len(outcomes),
            "tries that died before their first line": unbegun,
            "alerts": len(doomed),
            "alerts that came twice": sum(count > 1 for count in told.values()),
            "deployments": len(self.deployments),
            "answers": dict(self.statuses),
        }


def inject(cluster, count, seed, longest, after=lambda load, kind, seconds: None):
    """Every kind comes once before any comes again. Each lasts up to `longest` seconds."""
    faults = Faults(cluster, chance := random.Random(seed))
    kinds = (kind for _ in itertools.count() for kind in chance.sample(list(faults.kinds), len(faults.kinds)))
    with Load(cluster) as load:
        until(load.records.exists)
        for kind in itertools.islice(kinds, count):
            time.sleep(chance.uniform(0, 2))
            with faults(kind):
                time.sleep(seconds := 0 if kind.startswith("kill") else longest * chance.random() ** 2)
            after(load, kind, seconds)
        return load.check()


_CAUGHT_UP = """
SELECT NOT EXISTS (SELECT FROM runs_dagrun WHERE state IN ('queued', 'running') AND run_after <= %s)
    AND NOT EXISTS (SELECT FROM dags_dag WHERE next_run_after <= %s AND NOT is_paused)
"""
_UNSENT = "SELECT id FROM alerts_occurrence UNION ALL SELECT id FROM alerts_delivery WHERE status <> 'sent'"
_BUILDING = "SELECT id FROM deployments_deployment WHERE status = 'building'"
_OF_RUNS = "runs_dagrun run JOIN dags_dag dag ON dag.id = run.dag_id"
_RUNS = f"SELECT dag.dag_id, run_id, state FROM {_OF_RUNS} WHERE run.project_id = %s AND run_after <= %s"
_DATES = f"SELECT logical_date FROM {_OF_RUNS} WHERE run.project_id = %s AND dag.dag_id = 'clockwork' ORDER BY 1"
_TRIES = f"""
SELECT dag.dag_id, run.run_id, task_id, map_index::text, number, try.state, try.error
FROM {_OF_RUNS} JOIN runs_taskinstance ti ON ti.run_id = run.id JOIN runs_tasktry try ON try.instance_id = ti.id
WHERE run.project_id = %s AND run_after <= %s
"""
