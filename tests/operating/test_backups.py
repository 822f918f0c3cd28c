"""Backups, upgrades and retention."""

import shutil
from datetime import UTC, datetime, timedelta

from dagyard.config import DataFolder
from support import Project, Run, Server, submit, until

DAGS = """
    with DAG("keep", schedule=None):
        BashOperator(task_id="loud", bash_command="seq 100000; echo disk > /data/f; echo home > /opt/airflow/f; ln -s /etc /data/link; mkdir -m 0 /data/shut")
        task(lambda: "z" * 300_000, task_id="large")()
    with DAG("read", schedule=None):
        BashOperator(task_id="t", bash_command="echo more >> /data/f; echo $(cat /data/f /opt/airflow/f) $(readlink /data/link) {{ var.value.word }}")
    with DAG("clock", schedule=timedelta(seconds=1), start_date=datetime.fromisoformat(%r), catchup=True):
        EmptyOperator(task_id="t")
"""


def refusal(server, *arguments):
    done = server.run(*arguments, check=False, timeout=600)
    assert done.returncode == 1, done.stdout
    return done.stderr


def test_a_backup_made_while_running_restores_whole_into_an_empty_folder(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    backup, keys = tmp_path / "backup", tmp_path / "keys.json"
    with Server(tmp_path / "old") as old:
        project = old.project().deploy(DAGS % datetime.now(UTC).replace(microsecond=0).isoformat())
        project.set("word", "hush")
        project.first_run("clock")
        run = project.run("keep").succeeded()
        log, tasks = run.log("loud"), run.tasks()
        shutil.copy(old.data / "keys.json", stale := tmp_path / "stale.json")
        old.admin("rotate-key")
        assert "master key is NOT in it" in old.run("admin", "backup", backup).stdout
        assert "new or empty folder" in refusal(old, "admin", "backup", backup)
        shutil.copy(old.data / "keys.json", keys)
        (old.data / "storage").rename(old.data / "elsewhere")
        assert "Storage lacks the newest deployment" in refusal(old, "admin", "backup", tmp_path / "second")
        assert "database is in use" in refusal(old, "admin", "restore", backup, "--keys", keys)
    new = Server(tmp_path / "new")
    assert "needs its master key" in refusal(new, "admin", "restore", backup)
    assert "does not hold the master key" in refusal(new, "admin", "restore", backup, "--keys", stale)
    assert "not a backup" in refusal(new, "admin", "restore", tmp_path / "old", "--keys", keys)
    (backup / "disks.tar").rename(aside := tmp_path / "aside")
    assert "lacks disks.tar" in refusal(new, "admin", "restore", backup, "--keys", keys)
    aside.rename(backup / "disks.tar")
    new.run("admin", "restore", backup, "--keys", keys)
    (new.data / "disks").rename(new.data / "disks.new")  # As if it had been killed before its last step.
    new.run("admin", "restore", backup, "--keys", keys)
    with new:
        new.tokens = old.tokens
        project, restored_at = Project(new, "acme", project.slug), datetime.now(UTC)
        run = Run(project, "keep", run.run_id)
        assert (run.log("loud"), run.tasks(), run.xcom("large")) == (log, tasks, "z" * 300_000)
        assert project.run("read").xcom("t") == "disk more home /etc hush"
        until(lambda: project.runs("clock", logical_date_gte=restored_at.isoformat(), state="success"))
        dates = [
            datetime.fromisoformat(each["logical_date"]) for each in project.runs("clock", order_by="logical_date")
        ]
        assert dates == [dates[0] + timedelta(seconds=number) for number in range(len(dates))]
        new.shell("""
            from django.db.migrations.recorder import MigrationRecorder
            MigrationRecorder.Migration.objects.create(app="runs", name="9999_from_the_future")
        """)
    up = "up", "--port", str(new.port)
    assert "A newer release of Dagyard has used this data (it applied runs.9999" in refusal(new, *up)
    (new.data / "postgres/PG_VERSION").write_text("19\n")
    assert "made by PostgreSQL 19, and this release has 18" in refusal(new, *up)


def test_a_role_says_what_it_lacks(tmp_path, server):
    assert "needs DAGYARD_DATABASE_URL and DAGYARD_REDIS_URL" in refusal(Server(tmp_path), "worker")
    assert "hunter2" not in refusal(Server(tmp_path, DATABASE_URL="postgresql://me:hunter2/x@db/name"), "scheduler")
    sockets = DataFolder(server.data).sockets
    urls = {"DATABASE_URL": f"postgresql://dagyard@/postgres?host={sockets}", "REDIS_URL": f"unix://{sockets}/redis"}
    assert "set DAGYARD_PUBLIC_URL" in refusal(Server(tmp_path, **urls), "web", "--host", "0.0.0.0")
    assert "does not open this database's secrets" in refusal(Server(tmp_path, **urls), "scheduler")


def test_retention_deletes_old_runs_and_their_files_but_none_that_is_needed(server, project, visitor):
    project.deploy("""
        with DAG("d", schedule=None):
            task(lambda dag_run=None: wait_for("never") if dag_run.conf else print("x" * 50_000) or 1, task_id="t")()
    """)
    for day in range(1, 8):
        run = project.trigger(
            "d", dag_run_id=f"day{day}", logical_date=f"2024-01-0{day}T00:00:00Z", conf={"wait": 1} if day == 5 else {}
        )
        run.wait_for("t", "running" if day == 5 else "success")

    def prune():
        """Makes all but one a month old, and the job due. Returns the runs that are left."""
        server.shell(f"""
            from datetime import timedelta
            from django.db.models import F
            from apps.jobs.models import Job
            from apps.jobs.services import job_request
            from apps.runs.models import DagRun
            (runs := DagRun._base_manager.filter(project__slug={project.slug!r})).exclude(run_id="day2").update(ended_at=F("ended_at") - timedelta(days=30))
            job_request(project_id=(pk := runs[0].project_id), kind=Job.Kind.PRUNE, subject=pk)
            import time
            from django.utils import timezone
            while Job._base_manager.filter(project=pk, kind="prune").exclude(lease=None, due_at__gt=timezone.now()):
                time.sleep(0.05)
        """)
        return [int(each["dag_run_id"][-1]) for each in project.runs("d")]

    def keep(days):
        return submit(
            visitor, f"{project.page}/settings/retention", page=f"{project.page}/settings", retention_days=days
        ).text

    assert prune() == [1, 2, 3, 4, 5, 6, 7]
    assert "1 to 36,500 days" in keep(0)
    assert "older than 7 days" in keep(7)
    assert prune() == [2, 4, 5, 6, 7]
    project.set("never")
    Run(project, "d", "day5").wait()
    assert prune() == [2, 7]
    assert (
        int(
            server.shell(
                "from apps.runs.models import Litter; print(Litter.objects.filter(file__contains='/logs/').count())"
            )
        )
        >= 4
    )
