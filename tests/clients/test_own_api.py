"""Dagyard's own API for organizations, people, tokens and files."""

import hashlib

import pytest

from browsing import chromium, expect, tab
from support import SHELL, http, join, says, with_token


def caller(session, root):
    def call(method, path, status=200, **body):
        response = session.request(method, root + path, json=body or None)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    return call


def organization(server, slug, secret=None):
    return caller(with_token(secret) if secret else server.client(slug), f"{server.url}/api/orgs/{slug}")


def test_someone_is_invited_given_another_role_and_removed(server):
    owner = organization(server, "crew")
    admin = organization(server, "crew", owner("POST", "/service-tokens", 201, name="hr", role="admin")["secret"])
    admin("POST", "/invitations", 403, email="boss@crew.example", role="owner")
    withdrawn, kept = (admin("POST", "/invitations", 201, email=f"{name}@crew.example", role="viewer") for name in "ab")
    admin("DELETE", f"/invitations/{withdrawn['id']}", 204)
    assert [each["email"] for each in owner("GET", "/invitations")["invitations"]] == ["b@crew.example"]
    person = join(kept["link"], "b@crew.example")
    ids = {each["user"]: each["id"] for each in admin("GET", "/members")["members"]}
    assert list(ids) == ["b@crew.example", "hr (service)", "owner@crew.example"]
    assert admin("PUT", f"/members/{ids['b@crew.example']}", role="admin")["role"] == "admin"
    assert person.get(f"{server.url}/o/crew").ok
    admin("DELETE", f"/members/{ids['owner@crew.example']}", 403)
    assert "last owner" in owner("DELETE", f"/members/{ids['owner@crew.example']}", 409)["detail"]
    organization(server, "rival")("DELETE", f"/members/{ids['b@crew.example']}", 404)
    admin("DELETE", f"/members/{ids['b@crew.example']}", 204)
    assert person.get(f"{server.url}/o/crew").status_code == 404
    newest, older = owner("GET", "/audit?q=hr+members&limit=2")["entries"]
    assert (newest["detail"], older["action"][:7]) == ("b@crew.example in crew", "refused")
    assert owner("GET", f"/audit?q=hr+members&before={newest['id']}")["entries"][0] == older


def test_a_token_makes_none_that_can_do_more_or_lasts_longer(server):
    project = server.project(org="keys")
    secret = server.shell("""
        from apps.accounts.models import Membership
        from apps.accounts.tokens import token_create
        member = Membership.objects.get(organization__slug="keys")
        print(token_create(user=member.user, place=member.organization, name="maker", role="admin", days=7))
    """)
    owner, maker = organization(server, "keys"), organization(server, "keys", secret)
    own = next(each for each in maker("GET", "/tokens")["tokens"] if each["name"] == "maker")
    assert "role:" in maker("POST", "/tokens", 403, name="x", role="owner")["detail"]
    for path in ("/tokens", "/service-tokens"):
        assert "days:" in maker("POST", path, 403, name="x", role="viewer", days=8)["detail"]
    alike, service = (
        maker("POST", "/tokens", 201, name="alike"),
        maker("POST", "/service-tokens", 201, name="ci", role="admin"),
    )
    assert {(each["role"], each["expires_at"]) for each in (alike, service)} == {("admin", own["expires_at"])}
    organization(server, "keys", alike["secret"])("POST", "/tokens", 403, name="grandchild")

    narrow = maker("POST", f"/projects/{project.slug}/tokens", 201, name="narrow", role="viewer", days=1)
    organization(server, "keys", narrow["secret"])("POST", "/tokens", 404, name="wider")
    viewer = organization(server, "keys", maker("POST", "/tokens", 201, name="viewer", role="viewer")["secret"])
    assert [each["name"] for each in viewer("GET", "/tokens")["tokens"]] == ["viewer", "narrow"]
    viewer("DELETE", f"/tokens/{own['id']}", 404)
    assert "dyt_" not in str(owner("GET", "/tokens")) + str(owner("GET", "/audit"))

    owner("DELETE", f"/tokens/{own['id']}", 204)
    for each in (alike, service, narrow):
        organization(server, "keys", each["secret"])("GET", "", 401)


def test_deleting_and_restoring_and_what_stays_open_while_suspended(server):
    project, owner = server.project(org="fleeting"), organization(server, "fleeting")
    assert "type the name" in project.own("POST", "/delete", 400, name="other")["detail"]
    deleted = project.own("POST", "/delete", name=project.slug)
    project.own("GET", "", 404)
    assert owner("GET", "/deleted-projects")["projects"] == [deleted]
    assert owner("POST", f"/deleted-projects/{project.slug}/restore") == project.own("GET", "")
    assert owner("POST", "/delete", name="fleeting")["expires_at"]
    project.own("GET", "", 404)
    server.terms("fleeting", is_suspended="on", running_tasks=3)
    assert owner("POST", "/restore")["expires_at"] is None
    owner("POST", "/invitations", 403, email="a@fleeting.example", role="viewer")
    assert owner("GET", "/usage")["quotas"]["running_tasks"] == 3
    assert "second factor" in owner("PATCH", "", 400, requires_second_factor=True)["detail"]


def test_an_owner_who_may_found_an_organization_does_and_the_token_does_not_open_it(server):
    operator = with_token(server.admin("token", "--email", "owner@localhost", "--org", "founders"))
    call = caller(operator, f"{server.url}/api/orgs")
    assert call("POST", "", 201, slug="founded")["role"] == "owner"
    call("GET", "/founded", 404)
    assert server.operator.get(f"{server.url}/o/founded").ok
    lesser = call("POST", "/founders/tokens", 201, name="lesser", role="admin")["secret"]
    caller(with_token(lesser), f"{server.url}/api/orgs")("POST", "", 403, slug="second")
    caller(server.client(), f"{server.url}/api/orgs")("POST", "", 409, slug="third")


def test_a_file_is_read_changed_and_deleted(project):
    project.deploy({"dags/talk.py": says("old"), "data.bin": b"\xff\0"})
    assert project.own("GET", "/deployments/1/files")["paths"] == ["dags/talk.py", "data.bin"]
    assert project.http.get(f"{project.deployments}/1/files/data.bin").content == b"\xff\0"
    project.own("GET", "/deployments/1/files/..%2F..%2Fkeys", 404)
    edit = {"text": says("new"), "sha256": hashlib.sha256(says("old").encode()).hexdigest()}
    project.deployment(project.own("PUT", "/files/dags/talk.py", 202, **edit)["number"])
    assert project.said() == "new"
    project.own("PUT", "/files/dags/talk.py", 409, **edit)
    assert project.deployment(project.own("DELETE", "/files/data.bin", 202)["number"])["file_changes"] == {
        "data.bin": "removed"
    }
    project.own("DELETE", "/files/data.bin", 404)
    assert "Unknown fields: colour" in project.own("GET", "/deployments?colour=red", 400)["detail"]


def test_the_disk_is_shared_with_tasks_and_no_link_is_followed(project):
    folders, folder = f"{project.deploy({'dags/shell.py': SHELL}).own_api}/disk", {"path": "/data/in"}
    assert [project.http.post(folders, json=folder).status_code for _ in range(2)] == [201, 409]
    file = f"{project.own_api}/disk/file"
    assert project.http.put(file, {"path": "/data/in/a.txt"}, files={"file": b"one"}).ok
    project.shell("cd /data/in; tr a-z A-Z < a.txt > b.txt; ln -s b.txt link").succeeded()
    listed = project.own("GET", "/disk?path=/data/in")["entries"]
    assert [(each["name"], each["kind"]) for each in listed] == [("a.txt", "file"), ("b.txt", "file"), ("link", "link")]
    assert project.http.get(file, params={"path": "/data/in/b.txt"}).text == "ONE"
    for path in ("/data/in/link", "/data/../data/in/b.txt", "/elsewhere/b.txt", "/data"):
        assert project.http.get(file, params={"path": path}).status_code == 400, path
    project.own("DELETE", "/disk?path=/data/in", 204)
    project.own("GET", "/disk?path=/data/in", 404)


def test_the_schema_is_made_without_complaint_and_only_when_asked_for(server):
    said = server.shell("""
        import sys
        from django.urls import get_resolver
        get_resolver().url_patterns
        print([name for name in sys.modules if name.startswith("drf_spectacular.")])
        from dagyard import openapi
        from drf_spectacular.drainage import GENERATOR_STATS
        from drf_spectacular.validation import validate_schema
        validate_schema(openapi.schema())
        print(bool(GENERATOR_STATS))
    """)
    assert said.split() == ["[]", "False"]


def test_a_call_is_tried_from_the_page_with_nothing_from_elsewhere(server):
    server.client()
    assert "default-src 'self';" in http().get(f"{server.url}/api/docs").headers["Content-Security-Policy"]
    with chromium() as browser:
        if not browser:
            pytest.skip("Chromium cannot be had")
        with tab(browser) as page:
            page.goto(f"{server.url}/api/docs")
            page.get_by_role("button", name="Authorize").first.click()
            page.locator("#auth-bearer-value").fill(server.tokens["acme"])
            page.keyboard.press("Enter")
            page.get_by_role("button", name="Close").last.click()
            page.get_by_text("Say whose the token is").click()
            page.get_by_role("button", name="Try it out").click()
            page.get_by_role("button", name="Execute").click()
            expect(page.locator(".live-responses-table")).to_contain_text("owner@acme.example")
