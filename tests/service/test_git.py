"""Following a branch, against git's HTTP backend and sshd."""

import base64
import hmac
import random
import time

import pytest

from git_servers import TOKEN, GitServers
from support import Project, Server, code, free_port, http, says, submit, until

pytestmark = pytest.mark.usefixtures("networked")


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, ports):
    with GitServers(tmp_path_factory.mktemp("git"), ports) as servers:
        yield servers


def sync(project):
    return project.deployment(project.own("POST", "/git/sync", 202)["number"])


def follow(project, url, **settings):
    project.own("PUT", "/git", url=url, **settings)
    return sync(project)


def failure(deployment):
    assert deployment["status"] == "failed"
    return deployment["errors"][0]["message"]


def call_webhook(project, headers=None, body=b"{}"):
    git = project.own("GET", "/git")
    headers = headers or {"X-Gitlab-Token": git["webhook_secret"]}
    return http().post(git["webhook_url"], data=body, headers=headers).status_code


def live(project, sha):
    def is_live():
        return any(
            each["status"] == "active" and each["commit"]["sha"] == sha
            for each in project.own("GET", "/deployments")["deployments"]
        )

    until(is_live, "the commit")


def test_https_with_a_token_a_subfolder_and_a_force_push(project, hosts, visitor):
    repository = hosts.repository({"etl/dags/a.py": says("one"), "dags/not_ours.py": says("no", "other")}, private=True)
    assert "certificate" in failure(follow(project, repository.https, token=TOKEN))
    project.choose(certificates=hosts.certificate)
    assert "The token is wrong" in failure(follow(project, repository.https, token="guess"))
    deployment = follow(project, repository.https, token=TOKEN, branch="main", subfolder="/etl/")
    assert deployment["errors"] == []
    assert (project.dag_ids(), project.said()) == (["talk"], "one")

    sha = repository.commit({"etl/dags/a.py": says("two")}, "<b>Rewritten</b>", "--amend")
    assert sync(project)["commit"] == {"sha": sha, "author": "A Tester", "subject": "<b>Rewritten</b>"}
    assert project.said() == "two"
    page = visitor.get(f"{project.page}/git").text
    assert all(words in page for words in (sha[:8], "A Tester", "&lt;b&gt;Rewritten"))
    assert TOKEN not in page + str(project.own("GET", "/git")) + project.server.output

    submit(visitor, f"{project.page}/git", url=repository.https, subfolder="etl", token="***")
    assert sync(project)["status"] == "active", "the form keeps a token that it does not show"
    hosts.passwords["http"].clear()
    assert "or is missing" in failure(follow(project, repository.http))
    assert TOKEN not in hosts.passwords["http"], "a token must not follow the project to another host"


def test_a_token_in_the_url_is_taken_out_of_it(project, hosts):
    repository = hosts.repository({"a.py": says("one")}, private=True)
    assert follow(project, repository.http.replace("//", f"//me:{TOKEN.replace(' ', '%20')}@"))["status"] == "active"
    assert project.own("GET", "/git")["url"] == repository.http


def test_ssh_with_our_deploy_key_and_a_pinned_host_key(project, hosts, visitor):
    repository = hosts.repository({"dags/a.py": says("over ssh")})
    assert "refused the deploy key" in failure(follow(project, repository.ssh))
    git = project.own("GET", "/git")
    assert hosts.host_key.split()[1] in git["host_keys"], "the first key that is seen is pinned"
    assert git["deploy_key"] in visitor.get(f"{project.page}/git").text
    hosts.authorize(git["deploy_key"])
    assert sync(project)["status"] == "active"

    repository.commit({"dags/a.py": says("from an impostor")})
    assert "not the one that is pinned" in failure(follow(project, repository.ssh, host_keys=hosts.new_key("other")))
    assert project.said() == "over ssh"
    assert follow(project, repository.ssh, host_keys=hosts.host_key)["status"] == "active"
    assert "Line 1" in project.own("PUT", "/git", 400, url=repository.ssh, host_keys="SHA256:abc")["detail"]


def test_submodules(project, hosts):
    inner = hosts.repository({"word.py": "WORD = 'nested'", ".gitattributes": "word.py export-ignore"})
    shared = hosts.repository({"__init__.py": ""}, private=True)
    shared.submodule("inner", inner.http, inner)
    source = code('from shared.inner.word import WORD\nwith DAG("talk"):\n    task(lambda: WORD, task_id="say")()')
    repository = hosts.repository({"dags/a.py": source}, private=True)
    repository.submodule("dags/shared", f"../{shared.name}", shared)
    inner.commit({"word.py": "WORD = 'later than the pinned commit'"})
    assert follow(project, repository.http, token=TOKEN)["errors"] == []
    assert project.said() == "nested"
    for url in (f"file://{inner.folder}", "ext::sh -c id", f"http://127.0.0.1:{hosts.ports['web']}/x"):
        repository.submodule("dags/bad", url, inner)
        assert "The submodule dags/bad cannot be fetched: it must" in failure(sync(project))


def test_a_submodule_behind_its_branch_on_a_server_that_offers_only_tips(project, hosts):
    inner = hosts.repository({"a.py": says("pinned")})
    repository = hosts.repository({".gitattributes": "*.csv text eol=crlf", "etl/a.csv": "a\n"})
    repository.submodule("etl/dags", f"../{inner.name}", inner)
    inner.commit({"a.py": says("later")})
    hosts.authorize(project.own("PUT", "/git", url=repository.ssh, subfolder="etl")["deploy_key"])
    assert (sync(project)["errors"], project.said()) == ([], "pinned")
    assert "a\r\n" in project.server.visitor().get(f"{project.page}/files/edit?path=a.csv").text


def test_a_fault_shows_its_cause_and_changes_nothing(project, hosts, visitor):
    repository = hosts.repository({"dags/a.py": says("good")})
    follow(project, repository.http)
    huge = hosts.repository({f"data/{n}.bin": bytes(60 << 20) for n in range(9)})
    for words, url, settings in [
        ("has no branch nope", repository.http, {"branch": "nope"}),
        ("has no folder etl", repository.http, {"subfolder": "etl"}),
        ("no such repository", f"{repository.http}-gone", {}),
        ("is empty", hosts.repository().http, {}),
        ("cannot be reached", f"http://127.0.0.1:{hosts.ports['airflow']}/x.git", {}),
        ("larger than 500 MB", huge.http, {}),
    ]:
        assert words in failure(follow(project, url, **settings))
        assert words in visitor.get(f"{project.page}/git").text
    assert project.said() == "good"
    assert follow(project, repository.http)["status"] == "active"
    assert project.own("GET", "/git")["error"] == ""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"url": "file:///srv/repo"}, "must look like"),
        ({"url": "ext::sh -c id"}, "must look like"),
        ({"url": "/srv/repo"}, "must look like"),
        ({"url": "ssh://-oProxyCommand=id/x"}, "must look like"),
        ({"url": f"https://127.0.0.1:{free_port()}/x.git"}, "private address"),
        ({"url": f"ssh://git@localhost:{free_port()}/x.git"}, "private address"),
        ({"branch": "--upload-pack=id"}, "name of a branch"),
        ({"branch": "a:b"}, "name of a branch"),
        ({"subfolder": "../x"}, "“..”"),
    ],
)
def test_what_is_refused_at_once(project, hosts, body, words):
    assert words in project.own("PUT", "/git", 400, **{"url": hosts.repository().http} | body)["detail"]
    project.own("POST", "/git/sync", 404)


def test_each_hosts_webhook(project, hosts):
    repository = hosts.repository({"dags/a.py": says("first")})
    follow(project, repository.http)
    secret, body = project.own("GET", "/git")["webhook_secret"], random.Random(1).randbytes(3 << 20)
    digest = hmac.new(secret.encode(), body, "sha256").hexdigest()

    def standard(at):
        signature = hmac.digest(base64.b64decode(secret[6:]), f"id1.{at}.".encode() + body, "sha256")
        return {
            "webhook-id": "id1",
            "webhook-timestamp": str(at),
            "webhook-signature": f"v1,old v1,{base64.b64encode(signature).decode()}",
        }

    for headers in (
        {"X-Hub-Signature-256": f"sha256={digest}"},
        {"X-Gitea-Signature": digest},
        {"X-Gitlab-Token": secret},
        None,
    ):
        sha = repository.commit({"dags/a.py": says(str(headers))})
        assert call_webhook(project, headers or standard(int(time.time())), body) == 202
        live(project, sha)
    for headers in (
        {"X-Gitea-Signature": digest[::-1]},
        {"X-Gitlab-Token": "é"},
        {"X-Other": ""},
        standard(1_700_000_000),
    ):
        assert call_webhook(project, headers, body) == 403
    # The example in GitHub's "Validating webhook deliveries".
    project.own("PUT", "/git", url=repository.http, webhook_secret="It's a Secret to Everybody")
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert call_webhook(project, {"X-Hub-Signature-256": signature}, b"Hello, World!") == 202


def test_polling_deploys_a_push_and_leaves_a_rollback_alone(tmp_path, hosts):
    repository = hosts.repository({"etl/dags/a.py": says("one")})
    with Server(tmp_path, EGRESS_ALLOW=f"127.0.0.1:{hosts.ports['git_http']}", GIT_POLL_SECONDS=1) as server:
        project = server.project(dialect=None)
        project.own("PUT", "/git", url=repository.http, subfolder="etl")
        live(project, repository.git("rev-parse", "HEAD"))
        live(project, repository.commit({"etl/dags/a.py": says("two")}))
        project.own("POST", "/deployments/1/activate")
        elsewhere = repository.commit({"README": "outside the subfolder"})
        until(lambda: project.own("GET", "/git")["commit"]["sha"] == elsewhere, "another poll")
        assert (len(project.own("GET", "/deployments")["deployments"]), project.said()) == (2, "one")
        live(project, repository.commit({"etl/dags/a.py": says("three")}))
    assert "Traceback" not in server.output


def test_pitfall_11_a_sync_lands_in_the_middle_of_a_run(project, hosts):
    source = """
        with DAG("d", schedule=None):
            @task
            def first():
                wait_for("go")
                return [path.read_text() for path in Path(__file__).parent.glob("*.txt")]
            first() >> task(lambda: %r, task_id="second")()
    """
    repository = hosts.repository({"dags/d.py": code(source % "old"), "dags/beside.txt": "still here"})
    follow(project, repository.http)
    run = project.trigger("d").wait_for("first", "running")
    repository.commit({"dags/d.py": code(source % "new"), "dags/beside.txt": None})
    assert sync(project)["file_changes"] == {"dags/beside.txt": "removed", "dags/d.py": "changed"}
    project.set("go")
    assert (run.succeeded().xcom("first"), run.xcom("second")) == (["still here"], "old")
    later = project.run("d")
    assert (later.xcom("first"), later.xcom("second")) == ([], "new")


def test_a_project_that_is_locked_to_git_takes_no_upload_or_edit(project, hosts, visitor):
    follow(project, hosts.repository({"dags/a.py": says("git")}).http, locked=True)
    assert project.upload(says("upload").encode(), "a.py").status_code == 409
    assert "locked to git" in submit(visitor, f"{project.page}/files/edit", path="dags/b.py", text="").text
    project.own("DELETE", "/git", 204)
    assert project.said() == "git"
    assert project.deploy({"dags/a.py": says("upload")}).said() == "upload"


def test_a_preview_follows_its_branch_and_goes_with_it(project, hosts, visitor):
    repository = hosts.repository({"dags/a.py": says("main")}, private=True)
    follow(project, repository.http, token=TOKEN, branch="main")
    repository.git("switch", "--create", "feature/Idea")
    repository.commit({"dags/a.py": says("idea")})
    page = submit(visitor, f"{project.page}/previews", branch="feature/Idea", hours=1)
    preview = Project(project.server, "acme", f"{project.slug}--feature-idea")
    assert page.url == f"{preview.page}/deployments/1"
    preview.deployment(1)
    assert preview.said() == "idea"
    assert TOKEN not in str(preview.own("GET", "/git"))
    preview.own("PUT", "/git", 409, url=repository.http)

    sha = repository.commit({"dags/a.py": says("better")})
    call_webhook(project)
    live(preview, sha)
    repository.git("switch", "main")
    repository.git("branch", "-D", "feature/Idea")
    call_webhook(project)
    until(lambda: not project.own("GET", "/previews")["previews"], "the preview's end")
    preview.own("GET", "", 404)
    assert project.said() == "main"
