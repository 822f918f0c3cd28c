import json
import re

import pytest

from routes import filled, routes
from support import Project, code, http, submit, zipped

DAG = """
    from airflow.datasets import Dataset
    with DAG("dag", schedule=None, description="<script>alert(1)</script>", tags=["<b>"]):
        @task(outlets=[Dataset("<script>alert(7)</script>")], doc_md="<script>alert(8)</script>")
        def work(text="", ti=None):
            ti.xcom_push("return_value", text)
            print("<script>alert(2)</script>")
            from airflow.providers.standard.operators.hitl import request_input
            script = "<script>alert(5)</script>"
            request_input(subject=script, body=script, options=[script], defaults=script, params={script: script}, timeout=0.01)
            raise ValueError("<script>alert(3)</script>")
        work("<script>alert(9)</script>")
        task(lambda: 1, task_id="gives")()
"""


@pytest.fixture(scope="module")
def run(server):
    project = server.project().deploy("").deploy(DAG)
    project.setenv(SCRIPT="<script>alert(6)</script>").set("key")
    project.call("POST", "/connections", {"connection_id": "key", "conn_type": "http"})
    return project.run("dag", dag_run_id="run", conf={"note": "<script>alert(4)</script>"})


@pytest.fixture(scope="module")
def urls(server, run):
    """Every route under an organization, filled in so that it names things which exist."""
    pk = str(run.project.messages()[0]["id"])
    names = {"org": "acme", "project": run.project.slug, "dag_id": "dag", "run_id": "run", "task_id": "work"}
    asset = str(run.project.get("/assets")["assets"][0]["id"])
    return [
        server.url + filled(route, key="key", number="2", pk=asset if "assets" in route else pk, **names)
        for route in routes(server)
        if ":org>" in route
    ]


def test_users_text_stays_text_on_every_page(urls, visitor):
    pages = [
        visitor.get(url, params={"path": "dags/dag.py", "q": "alert" * ("logs" in url)})
        for url in urls
        if "/api/" not in url
    ]
    assert {page.status_code for page in pages} == {200, 405}
    html = "".join(page.text for page in pages if page.headers["Content-Type"].startswith("text/html"))
    assert "<script>alert" not in html
    assert all("default-src 'self';" in page.headers["Content-Security-Policy"] for page in pages)
    assert all(page.headers["X-Content-Type-Options"] == "nosniff" for page in pages)
    assert not re.search(r"<script(?![^>]* src=)|<style|<[^<>]* (style|on[a-z]+)=\"", html)
    assert all(f"&lt;script&gt;alert({number})" in html for number in (1, 2, 3, 4, 5, 6, 7, 9))


def test_two_projects_with_the_same_names_see_only_their_own(server, run):
    twin = server.project().deploy(DAG)
    assert twin.request("GET", run.path).status_code == 404
    for path in ("/variables", "/connections", "/dags/~/dagRuns", "/dags/~/dagRuns/~/taskInstances"):
        assert (twin.get(path)["total_entries"], run.project.get(path)["total_entries"] > 0) == (0, True)
    assert Project(server, "acme", twin.slug, token_of="rival").request("GET", "/dags").status_code == 404


def test_a_query_with_no_scope_raises_on_every_tenant_table(server):
    unguarded = server.shell("""
        from django.apps import apps
        from django_scopes import ScopeError, scope
        for model in apps.get_models():
            try:
                with scope(project=None):
                    model._default_manager.count()
                print(model._meta.label if model._meta.app_label == "runs" else model._meta.app_label)
            except ScopeError:
                pass
    """)
    assert set(unguarded.split()) == {
        "account",
        "mfa",
        "socialaccount",
        "usersessions",
        "usage",
        "auth",
        "contenttypes",
        "sessions",
        "accounts",
        "audit",
        "projects",
        "runs.Litter",
    }


def test_a_sign_in_link_works_once_and_a_password_works_after(server):
    server.client("newcomers")
    link, person = server.sign_in_link("Owner@Newcomers.example"), http()
    assert "newcomers" in person.get(link).text
    assert "has been used or has expired" in http().get(link).text
    submit(person, f"{server.url}/accounts/password/set/", password1="kettle-lantern-9", password2="kettle-lantern-9")
    submit(person, f"{server.url}/accounts/logout/", page=server.url)
    page, credentials = f"{server.url}/accounts/login/", {"login": "owner@newcomers.example"}
    assert submit(person, page, password="wrong", **credentials).url == page
    assert "Create project" in submit(person, page, password="kettle-lantern-9", **credentials).text


def test_a_wrong_token_and_a_forged_form_are_refused(server, run, visitor):
    assert http().get(f"{run.project.api}/v2/dags", headers={"Authorization": "Bearer dyt_wrong"}).status_code == 401
    assert visitor.post(f"{run.project.page}/dags/dag/pause", {"paused": "true"}).status_code == 403


@pytest.mark.parametrize(("slug", "status"), [("Has Space", 400), ("", 400), ("a" * 51, 400), ("twice", 409)])
def test_a_projects_name_is_checked(server, slug, status):
    for _ in range(2):
        response = server.client().post(f"{server.url}/api/orgs/acme/projects", json={"slug": slug})
    assert response.status_code == status


def test_secrets_are_encrypted_masked_and_never_shown_again(project, server, visitor):
    """Pitfall 10."""
    password, extra = "a!b/c$d%9", json.dumps({"region": "west", "api_key": "key-24680"})
    body = {
        "connection_id": "db",
        "conn_type": "postgres",
        "host": "hidden.example",
        "password": password,
        "extra": extra,
    }
    shown = project.call("POST", "/connections", body)
    assert (shown["password"], json.loads(shown["extra"])) == ("***", {"region": "west", "api_key": "***"})
    project.call("PATCH", "/connections/db", shown | {"port": 5})
    project.set("plain", "ordinary-13579")
    project.set("service_token", "token-97531")
    assert (project.variable("plain"), project.variable("service_token")) == ("ordinary-13579", "***")
    project.deploy(
        {
            "dags/a.py": code("""
            from airflow.hooks.base import BaseHook
            token = Variable.get("service_token")
            with DAG("a", schedule=None):
                @task
                def tell():
                    db = BaseHook.get_connection("db")
                    print(db.password, db.get_uri().split("@")[0], db.extra_dejson["api_key"], token, db.port)
                    raise ValueError(len(db.password), len(db.extra_dejson["api_key"]), db.password)
                tell()
                BashOperator(task_id="bash", bash_command='echo "$P"; printf %s "$P" | base64; echo "user:$P" | base64', env={"P": "{{ conn.db.password }}"})
                task(lambda: print(token), task_id="later")()
        """)
        }
    )
    run = project.run("a")
    assert run.log("tell").startswith("*** postgres://:*** *** *** 5\n")
    assert run.tasks()["tell"]["state_reason"] == "ValueError: (9, 9, '***')"
    assert (run.log("later"), "\n***\n" in run.log("bash")) == ("***\n", True)
    assert "\n***\n***\ndXNlcjp***" in run.log("bash")
    paths = [f"{run.page}/tasks/{name}" for name in ("tell", "bash")] + [
        run.page,
        f"{project.page}/secrets/connections/edit?key=db",
    ]
    dump = (
        server.dump()
        + "".join(visitor.get(path).text for path in paths).replace("hidden.example", "")
        + str(run.tasks())
    )
    assert "vault_connection" in dump
    for secret in (
        password,
        "a%21b%2Fc",
        "key-24680",
        "token-97531",
        "ordinary-13579",
        "hidden.example",
        server.tokens["acme"],
    ):
        assert secret not in dump


def test_one_organizations_slow_builds_do_not_hold_up_anothers(server):
    hogs = [server.project(org="hog") for _ in range(3)]
    builds = [(hog, hog.upload(zipped({"dags/a.py": code("wait_for('go')")}))) for hog in hogs for _ in range(4)]
    server.project().deploy(DAG)
    running = "from apps.jobs.models import Job; print(Job._base_manager.filter(project__organization__slug='hog').exclude(lease=None).count())"
    assert server.shell(running) == "8"
    for hog in hogs:
        hog.set("go")
    assert {hog.built(response)["status"] for hog, response in builds} <= {"active", "superseded"}
