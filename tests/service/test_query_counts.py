"""The statements that the hot paths send, which must not grow with the DAG, the page or the history."""

import json

import history

COUNTER = """
    import json, psycopg
    sent, execute = [], psycopg.Cursor.execute
    psycopg.Cursor.execute = lambda self, query, *more, **options: sent.append(query) or execute(self, query, *more, **options)

    def count(action):
        sent.clear()
        return action(), len([query for query in sent if query and "SAVEPOINT" not in str(query)])
"""
# It plays the dispatcher, in a transaction that no worker sees.
ENGINE = """
    from django.db import transaction
    from django_scopes import scope
    from apps.dags.selectors import current_version, dag_get
    from apps.projects.models import Project
    from apps.runs import claims
    from apps.runs.logs import Piece
    from apps.runs.outcomes import Recorder, Result
    from apps.runs.services import run_trigger
    from dagyard_core.admission import Queues
    from dagyard_core.wire import Outcome

    project, counts = Project.objects.get(slug=%r), {}
    for dag_id in ("small", "large"):
        with scope(project=project), transaction.atomic():
            current_version(dag := dag_get(project, dag_id))
            recorder, results, steps = Recorder(), [], [count(lambda: run_trigger(dag=dag))[1]]
            while len(steps) == 1 or results:
                (_, claimed), number = count(lambda: (results and recorder.record(results), claims.claim(256, Queues([project.slug]), [])))
                results = [Result(claim, Outcome("success", value="1"), Piece(2, "hi")) for claim in claimed.taken]
                steps.append(number)
            counts[dag_id] = steps
            transaction.set_rollback(True)
    print(json.dumps(counts))
"""
REQUESTS = """
    from django.test import Client
    from apps.accounts.models import User

    (person := Client(HTTP_HOST="localhost")).force_login(User.objects.get(email="owner@acme.example"))
    program, counts = Client(HTTP_HOST="localhost", HTTP_AUTHORIZATION="Bearer %s"), {}
    for url in %r:
        get = lambda: (program if "/api/" in url else person).get(url).status_code
        assert get() == 200, url
        counts[url] = count(get)[1]
    print(json.dumps(counts))
"""


def test_a_step_of_the_engine_takes_six_statements_for_one_task_or_for_thirty(server, project):
    project.deploy(
        """
        for name, length, width in (("small", 2, 2), ("large", 20, 30)):
            with DAG(name, schedule=None, max_active_tasks=99, is_paused_upon_creation=False, default_args={"queue": %r}):
                steps = [BashOperator(task_id=f"step{n}", bash_command="") for n in range(length + 1)]
                for one, other in zip(steps, steps[1:-1]):
                    one >> other
                steps[-2] >> [BashOperator(task_id=f"arm{n}", bash_command="") for n in range(width)] >> steps[-1]
    """
        % project.slug
    )
    counts = json.loads(server.shell(COUNTER + ENGINE % project.slug))
    trigger, first_claim, first_result, *rest, last = counts["large"]
    assert (set(rest), len(rest)) == ({6}, 20)
    assert counts["small"] == [trigger, first_claim, first_result, 6, 6, last]
    assert (trigger, first_claim, first_result, last) == (7, 3, 7, 5)


def test_lists_and_pages_take_as_few_statements_for_ten_times_the_rows(server):
    def counts(dags, runs):
        project = history.deploy(server.project(), dags)
        history.fill(project, 1, runs)
        calls = ["dags", "dags/~/dagRuns", "dags/dag_0003/dagRuns/run1", "dags/~/dagRuns/~/taskInstances"]
        pages = [
            "",
            "dags",
            "runs",
            "tasks",
            "dags/dag_0003",
            "dags/dag_0003/runs/run1",
            "dags/dag_0003/runs/run1/tasks/t9",
        ]
        urls = [
            f"{project.api}/v2/{call}?limit=5" if "run1" not in call else f"{project.api}/v2/{call}" for call in calls
        ]
        urls = [url.replace("limit=5", f"limit={dags // 2}") for url in urls] + [
            f"{project.page}/{page}".rstrip("/") for page in pages
        ]
        found = json.loads(
            server.shell(COUNTER + REQUESTS % (server.tokens["acme"], [url.removeprefix(server.url) for url in urls]))
        )
        return dict(zip([*calls, *(f"page {page}" for page in pages)], found.values(), strict=True))

    few, many = counts(10, 3), counts(100, 30)
    assert {name: count for name, count in many.items() if count > few[name] + 1} == {}  # A full page is counted too.
    assert max(count for name, count in many.items() if not name.startswith("page")) <= 7, many
    assert max(many.values()) <= 25, many
