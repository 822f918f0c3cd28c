"""Every route, as every kind of caller."""

import re

import pytest

from routes import filled, routes
from support import SHELL, http, join, key_of, shown_once, submit, with_token

ROLES = ["viewer", "operator", "developer", "admin", "owner"]
LEAST = {"BELONG": 0, "VIEW": 0, "OPERATE": 1, "DEVELOP": 2, "ADMINISTER": 3, "OWN": 4}
CODE_OR_SECRETS = (
    r"deployments|files|git|previews|secret|variables|connections|environment|setup|import|move|settings|disk"
)

OF_ANY_MEMBER = r"(/list|favorite|/tokens|/tokens/<int:pk>)$"


@pytest.fixture(scope="module")
def table(server):
    return routes(server)


@pytest.fixture(scope="module")
def project(server):
    return server.project(org="roles").deploy({"dags/shell.py": SHELL})


def member(server, page, role, name=None):
    """Their session, and a client with a token of theirs."""
    email = f"{name or role}@staff.example"
    person = join(shown_once(submit(server.visitor("roles"), page, action="invite", email=email, role=role)), email)
    place = re.sub(r".*?/[op]/|/members", "", page)
    made = submit(person, f"{server.url}/account", action="add_token", name="tests", place=place, role="owner", days=7)
    return person, with_token(shown_once(made))


def answers(server, table, project, person, program):
    """The status of each route and method, for things that do not exist and with bodies that change nothing."""
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', person.get(server.url).text)[1]
    for route, (to_read, to_change) in table.items():
        url = server.url + filled(route, org="roles", project=project.slug, slug="roles", name="in valid", kind="none")
        if "ANYONE" in (to_read, to_change):
            continue
        if "/api/" in route:
            read = program.get(url := url.replace("previews/in valid", "previews/-"))
            yield route, "GET", to_read, read.status_code
            for method in re.findall("POST|PUT|PATCH|DELETE", read.headers.get("Allow", "POST")):
                yield route, method, to_change, program.request(method, url, json={"unknown": 1}).status_code
        else:
            yield route, "GET", to_read, person.get(url, allow_redirects=False).status_code
            yield (
                route,
                "POST",
                to_change,
                person.post(url, {"csrfmiddlewaretoken": token}, allow_redirects=False).status_code,
            )


def test_every_route_declares_its_permissions(table):
    assert len(table) > 120
    assert [route for route, needs in table.items() if not needs] == []
    assert {route for route, needs in table.items() if "ANYONE" in needs} == {
        "/api/schema",
        "/api/docs",
        "/airflow/<slug:org>/<slug:project>/auth/token",
        *(
            f"/airflow/<slug:org>/<slug:project>/api/{path}"
            for path in ("v1/version", "v1/health", "v2/version", "v2/monitor/health")
        ),
        "/sign-in/<secret>",
        "/invitations/<secret>",
        "/api/orgs/<slug:org>/projects/<slug:project>/git/webhook",
    }
    for route, (_, to_change) in table.items():
        if ":org>" in route and to_change != "ANYONE" and not re.search(OF_ANY_MEMBER, route):
            assert LEAST[to_change] >= (2 if re.search(CODE_OR_SECRETS, route.replace("importErrors", "")) else 1), (
                route
            )


@pytest.mark.parametrize("role", ROLES)
def test_a_role_opens_just_what_the_table_says(server, table, project, role):
    for route, method, permission, status in answers(
        server, table, project, *member(server, f"{server.url}/o/roles", role)
    ):
        assert status < 500 or (status == 501 and "<absent:" in route), (method, route)
        if permission == "RUN_SERVER":
            assert status == 404, (method, route)
        elif status != 405 or "/api/" in route:
            assert (status == 403) == (ROLES.index(role) < LEAST.get(permission, 0)), (method, route, status)


def test_another_organization_gets_404_and_a_stranger_must_sign_in(server, table, project):
    for route, method, permission, status in answers(
        server, table, project, server.visitor("rival"), server.client("rival")
    ):
        assert permission == "SIGNED_IN" or status == 404 or (status, method) == (405, "GET"), (method, route)
    for route, method, _, status in answers(server, table, project, http(), http()):
        assert status == (401 if "/api/" in route else 302) or (status, method) == (405, "GET"), (method, route)
    hook = f"{project.own_api}/git/webhook"  # Only its signature opens it, and it answers alike for a missing project.
    assert (http().post(hook).status_code, http().post(hook.replace("roles", "nobody")).text) == (
        403,
        http().post(hook).text,
    )


def test_a_role_in_one_project_opens_no_other_and_not_the_organization(server, table, project):
    own = server.project(org="roles")
    person, program = member(server, f"{own.page}/members", "admin", "guest")
    assert program.put(f"{own.own_api}/previews/try", json={}).ok
    assert program.get(f"{own.own_api}--try").ok
    assert (own.slug in person.get(server.url).text, project.slug in person.get(server.url).text) == (True, False)
    for route, method, permission, status in answers(server, table, project, person, program):
        assert permission == "SIGNED_IN" or status in (403, 404, 405), (method, route)


def test_what_a_page_offers_beyond_its_route_needs_its_own_role(server, project):
    members, alerts = f"{server.url}/o/roles", f"{project.page}/alerts"
    operator, admin = (member(server, members, role, f"other-{role}")[0] for role in ("operator", "admin"))
    mute = key_of(operator.get(alerts), "mute_rule")
    assert "Muted until" in submit(operator, alerts, action=mute, **{mute.replace("_rule:", "_"): 5}).text
    assert submit(operator, alerts, action=mute.replace("mute", "delete")).status_code == 403
    owners = key_of(admin.get(members), "remove", "owner@roles.example<")
    for page, fields in (
        (members, {"action": "invite", "email": "x@staff.example", "role": "owner"}),
        (members, {"action": owners}),
        (members, {"action": key_of(admin.get(members), "set_role", "other-admin@staff.example<"), "role": "owner"}),
        (f"{members}/settings", {"action": "delete", "name": "roles"}),
        (f"{project.page}/move", {"export": "variables"}),
    ):
        assert "It takes the role owner" in submit(admin, page, **fields).text


def test_a_token_keeps_to_its_place_and_role_and_ends(server, project):
    other, owner, page = server.project(org="roles"), server.visitor("roles"), f"{server.url}/account"
    secret = shown_once(
        submit(owner, page, action="add_token", name="narrow", place=f"roles/{project.slug}", role="viewer", days=7)
    )
    client, pause = with_token(secret), {"json": {"is_paused": True}}
    assert re.search(r"narrow.*?<td>—</td><td><time", owner.get(page).text)
    assert [client.get(each.own_api).status_code for each in (project, other)] == [200, 404]
    assert client.patch(f"{project.api}/v2/dags/shell", **pause).status_code == 403
    assert not re.search(rf"narrow.*?<td>—</td>|{secret}", owner.get(page).text.partition("revoke_token")[0])
    server.shell(
        "from apps.accounts.models import *; from django.utils.timezone import now; ApiToken.objects.filter(name='narrow').update(expires_at=now())"
    )
    assert "The token expired" in client.get(project.own_api).text
    submit(owner, page, action=key_of(owner.get(page), "revoke_token", "narrow"))
    assert "not valid" in client.get(project.own_api).text


def test_a_service_account_has_its_own_role_until_it_is_removed(server, project):
    owner, page = server.visitor("roles"), f"{server.url}/o/roles"
    first, second = (
        with_token(shown_once(submit(owner, page, action="add_service", name="ci", role="operator", days=0)))
        for _ in range(2)
    )
    assert first.patch(f"{project.api}/v2/dags/shell", json={"is_paused": False}).ok
    assert second.post(f"{project.api}/v2/variables", json={"key": "a", "value": "b"}).status_code == 403
    submit(owner, page, action=key_of(owner.get(page), "remove", "ci (service)"))
    assert [each.get(project.own_api).status_code for each in (first, second)] == [401, 401]


def test_the_last_owner_cannot_leave_and_one_who_has_left_gets_nothing_more(server):
    project, first, page = server.project(org="heirs"), server.visitor("heirs"), f"{server.url}/o/heirs"
    leave = {"action": key_of(first.get(account := f"{server.url}/account"), "leave")}
    assert "is the last owner" in submit(first, account, **leave).text
    assert "is the last owner" in submit(first, page, action=key_of(first.get(page), "set_role"), role="admin").text
    link = shown_once(submit(first, page, action="invite", email="Heir@Staff.example", role="owner"))
    assert "The invitation is for heir@staff.example" in submit(server.visitor("rival"), link).text
    heir = join(link, "heir@staff.example")
    unused = shown_once(submit(first, page, action="invite", email="friend@staff.example", role="owner"))
    submit(first, account, **leave)
    assert (first.get(project.page).status_code, project.request("GET", "/dags").status_code) == (404, 401)
    assert all("has been used or withdrawn" in http().get(each).text for each in (link, unused))
    assert "owner@heirs.example" not in heir.get(f"{project.page}/alerts").text


def test_the_audit_log_has_who_what_and_from_where_and_no_secret(server):
    project, owner = server.project(org="audited").deploy({"dags/shell.py": SHELL}), server.visitor("audited")
    project.connect("db", "postgres", password="hidden-1")
    project.setenv(NAME="hidden-2").shell("echo hidden-3")
    submit(owner, f"{project.page}/secrets/variables/edit", key="colour", value="hidden-4")
    submit(owner, f"{project.page}/secrets/connections", connection_id="wrong", uri="hidden-5")
    project.request("POST", "/variables", {"key": "nothing"})
    viewer = with_token(
        shown_once(submit(owner, f"{server.url}/o/audited", action="add_service", name="eye", role="viewer", days=7))
    )
    viewer.delete(f"{project.api}/v2/connections/db")
    log = owner.get(f"{server.url}/o/audited/audit").text
    for words in (
        "owner@audited.example, by the token “dagyard admin token”</td><td>127.0.0.1</td>",
        "connection_id=db, conn_type=postgres, password<",
        "/environment/NAME",
        "is_paused=False",
        "key=colour, value<",
        "signed in",
        "refused: DELETE",
    ):
        assert words in log
    assert not re.search("hidden-|wrong|nothing", log)
    assert "is_paused" not in owner.get(f"{server.url}/o/audited/audit?q=colour").text
