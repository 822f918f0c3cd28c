"""A long history, written straight into a server's database."""

import textwrap

from support import code

SOURCE = """
    for n in range(%d, %d):
        with DAG(f"dag_{n:04}", schedule="0 * * * *", start_date=datetime(2099, 1, 1), tags=[f"team{n %% 20}"], doc_md="Notes"):
            last = EmptyOperator(task_id="t0")
            for step in range(1, 10):
                last = last >> EmptyOperator(task_id=f"t{step}")
"""
_FILL = """
    from django.db import connection
    from apps.projects.models import Project
    connection.cursor().execute('''
    WITH runs AS (
        INSERT INTO runs_dagrun (project_id, dag_id, version_id, run_id, run_type, state, logical_date, data_interval_start,
            data_interval_end, run_after, conf, queued_at, started_at, ended_at, revision, edits)
        SELECT project_id, id, version_id, 'run' || n, 'scheduled', CASE WHEN (n + id) %% 7 = 0 OR n = 1 THEN 'failed' ELSE 'success' END,
            at, at, at, at, '{{}}', at, at, at + interval '100 s', 1, 0
        FROM generate_series({first}, {last}) n, dags_dag, LATERAL (SELECT '2024-01-01'::timestamptz + n * interval '1 h' AS at) moment
        WHERE project_id = %(project)s AND dag_id LIKE 'dag%%' ORDER BY n, id RETURNING *
    ), instances AS (
        INSERT INTO runs_taskinstance (project_id, run_id, task_id, map_index, state, operator, pool, lane, pool_slots, queue,
            priority, max_tries, try_number, started_at, ended_at)
        SELECT project_id, id, 't' || step, -1, CASE WHEN step = 9 THEN state ELSE 'success' END, 'EmptyOperator', 'default_pool', '',
            1, 'default', 1, 0, 1, started_at + step * interval '10 s', started_at + step * interval '10 s' + random() * interval '9 s'
        FROM runs, generate_series(0, 9) step ORDER BY id, step RETURNING project_id, id
    )
    INSERT INTO runs_logchunk (project_id, instance_id, try_number, "end", text)
    SELECT project_id, id, 1, 380, repeat('INFO - rows loaded' || chr(10), 20) FROM instances
    ''', {{"project": Project.objects.get(slug={slug!r}).pk}})
"""
PAGES = [
    *(
        "",
        "dags",
        "dags?show=failing",
        "dags?q=dag+00&tag=team3",
        "runs",
        "runs?state=failed",
        "tasks",
        "tasks?state=failed",
    ),
    *(
        "tasks?task=t3&dag=dag_0003",
        "tasks?state=skipped",
        "logs?q=loaded",
        "logs?q=absent",
        "assets",
        "pools",
        "errors",
        "alerts",
    ),
    *("deployments", "files", "disk", "secrets/variables", "dags-actions?do=unpause&dag=dag_0003"),
    *(
        f"dags/dag_0003{tab}"
        for tab in ("", "/graph", "/durations", "/schedule", "/docs", "/code", "/backfills", "/trigger")
    ),
    *(f"dags/dag_0003/runs/run1{tab}" for tab in ("", "/graph", "/timeline", "/tasks/t9", "/action")),
]


def deploy(project, dags):
    return project.deploy({f"dags/f{n}.py": code(SOURCE % (n, n + 10)) for n in range(0, dags, 10)})


def filling(project, first, last):
    """Code that gives each DAG the runs of those numbers, with ten tasks each."""
    return textwrap.dedent(_FILL.format(first=first, last=last, slug=project.slug))


def fill(project, first, last):
    project.server.shell(filling(project, first, last))
