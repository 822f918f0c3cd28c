"""Mixed work for a long time, with what the server holds every five minutes: python bench/soak.py [MINUTES]

Each figure is the least seen in those minutes, since work under way comes and goes and a leak does not.
"""

from __future__ import annotations

import itertools
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import gauges

from receivers import Mailbox
from support import Server, code

DAGS = """
    from airflow.sensors.filesystem import FileSensor
    from airflow.sensors.time_delta import TimeDeltaSensorAsync
    often = dict(start_date=datetime(2026, 1, 1), catchup=False, is_paused_upon_creation=False)
    with DAG("chain", schedule=timedelta(seconds=20), on_success_callback=print, **often):
        BashOperator(task_id="loud", bash_command="seq 20000") >> task(lambda n: n, task_id="each").expand(n=range(5))
    with DAG("fails", schedule=timedelta(seconds=45), **often):
        task(lambda: os._exit(1), task_id="die", retries=1, retry_delay=1, email="a@example.com", on_failure_callback=print)()
    with DAG("waits", schedule=timedelta(seconds=30), **often):
        TimeDeltaSensorAsync(task_id="time", delta=timedelta(seconds=3))
        FileSensor(task_id="file", filepath="/data/none", deferrable=True, timeout=4, poke_interval=1, soft_fail=True)
    with DAG("asked", schedule=None):
        task(lambda: Variable.get("word") * 100_000, task_id="say")()
"""


def soak(server: Server, minutes: int) -> None:
    projects, visitor, began = [server.project() for _ in range(3)], server.visitor(), time.monotonic()
    print("minute  MB: web  worker  PostgreSQL  all   descriptors  threads  processes  tries")
    samples, reported = [], 0
    for number in itertools.count():
        project = projects[number % len(projects)]
        if number < len(projects) or number % 20 == 0:
            project.set("word", f"word {number}")
            project.deploy({"dags/all.py": f"{code(DAGS)}# {number}"})
        run = project.run("asked").succeeded()
        for url in (project.page, f"{project.page}/dags/chain", f"{run.page}/tasks/say"):
            visitor.get(url).raise_for_status()
        time.sleep(3)
        web, worker, everyone = (server.pids(words) for words in ("gunicorn", "dagyard worker", ""))
        sizes = map(gauges.megabytes, (web, worker, server.pids("postgres"), everyone))
        samples.append((*sizes, gauges.descriptors(web + worker), gauges.threads(web + worker), len(everyone)))
        if (minute := int(time.monotonic() - began) // 60) >= reported + 5:
            tries = server.shell("from apps.runs.models import TaskTry; print(TaskTry._base_manager.count())")
            print(f"{minute:6}", *(f"{min(column):9.0f}" for column in zip(*samples, strict=True)), tries, flush=True)
            samples, reported = [], minute
            if minute >= minutes:
                return


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Mailbox() as mailbox:
        with Server(Path(folder), EMAIL_URL=mailbox.url) as running:
            soak(running, int(sys.argv[1]) if sys.argv[1:] else 60)
        print(f"{len(mailbox.mails)} mails. The server's output:\n{running.output}")
