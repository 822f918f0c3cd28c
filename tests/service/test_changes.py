"""Changing a deployed project: small changes, the editor, rollback, previews and `dagyard deploy`."""

import html
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Project, code, says, submit, until, zipped


def text_of(response):
    return html.unescape(response.text)


def tasks_from(dag_id, lines):
    """A file whose DAG's description shows what it found, and which import that came from."""
    return code(f'{lines}\ndag = DAG("{dag_id}", schedule=None, description=f"{{found}} {{time.time_ns()}}")')


def test_a_small_change_parses_again_only_the_files_that_it_can_affect(project):
    files = {
        "dags/alone.py": tasks_from("alone", "found = 1"),
        "dags/imports.py": tasks_from("imports", "from lib.deep import found"),
        "dags/imports_too.py": tasks_from(
            "imports_too", "import importlib\nfound = importlib.import_module('lib.deep').found"
        ),
        "dags/reads.py": tasks_from("reads", "found = Path(__file__).with_name('n.json').read_text()"),
        "dags/hopes.py": tasks_from("hopes", "try:\n    from extra import found\nexcept ImportError:\n    found = 1"),
        "dags/lists.py": tasks_from("lists", "found = len(os.listdir('include'))"),
        "dags/lib/deep.py": "from .deeper import found",
        "dags/lib/deeper.py": "found = 1",
        "dags/n.json": "1",
        "include/a.sql": "",
    }

    def descriptions():
        return {dag["dag_id"]: dag["description"] for dag in project.get("/dags")["dags"]}

    def parsed_again(change):
        before = descriptions()
        files.update(change)
        project.deploy({name: text for name, text in files.items() if text is not None})
        return {name: text.split()[0] for name, text in descriptions().items() if text != before.get(name)}

    assert len(parsed_again({})) == 6
    assert parsed_again({"dags/lib/deeper.py": "found = 2"}) == {"imports": "2", "imports_too": "2", "lists": "1"}
    assert parsed_again({"dags/n.json": "2", "include/b.sql": ""}) == {"reads": "2", "lists": "2"}
    assert parsed_again({"dags/extra/__init__.py": "found = 2"}) == {"hopes": "2", "lists": "2"}
    assert parsed_again({"dags/extra/__init__.py": None}) == {"hopes": "1", "lists": "2"}
    assert parsed_again({"dags/new.py": tasks_from("new", "found = 1")}) == {"new": "1", "lists": "2"}
    for everything in ({"plugins/p.py": ""}, {"include/modules.zip": ""}, {}):
        assert len(parsed_again(everything)) == 7


def test_a_file_is_parsed_again_if_a_task_wrote_what_it_read(project):
    writer = code('with DAG("w", schedule=None):\n    task(lambda: Path("n.txt").write_text("22"), task_id="t")()')
    files = {"dags/w.py": writer, "dags/r.py": tasks_from("r", "found = Path('n.txt').read_text()"), "n.txt": "1"}
    project.deploy(files).run("w").succeeded()
    assert project.deploy(files | {"README.md": ""}).get("/dags/r")["description"].startswith("22 ")


def test_a_deployment_says_what_it_changes(project, visitor):
    source = 'with DAG("%s", schedule=%r, start_date=datetime(2024, 1, 1)):\n    EmptyOperator(task_id="%s")'
    project.deploy({"dags/a.py": code(source % ("a", "@daily", "old")), "dags/b.py": says("b", "b")})
    new = project.deploy(
        {"dags/a.py": code(source % ("a", "0 6 * * *", "new")), "dags/c.py": says("<i>", "c")}, clean=False
    )
    assert new["file_changes"] == {"dags/a.py": "changed", "dags/b.py": "removed", "dags/c.py": "added"}
    assert new["dag_changes"] == {
        "a": ["schedule changed from 0 0 * * * to 0 6 * * *", "tasks added: new", "tasks removed: old"],
        "b": ["removed"],
        "c": ["added"],
    }
    page = visitor.get(f"{project.page}/deployments/2")
    assert "<i>" not in page.text
    assert all(
        words in text_of(page)
        for words in ('-     EmptyOperator(task_id="old")', "tasks added: new", "owner@acme.example")
    )
    assert "+ with DAG" in visitor.get(f"{project.page}/deployments/2/diff", params={"path": "dags/c.py"}).text
    assert visitor.get(f"{project.page}/deployments/2/diff", params={"path": "../x"}).status_code == 404


def test_what_is_missing_is_filled_in_with_no_redeploy(project, visitor):
    deployment = project.deploy(
        {
            "dags/v.py": code(
                'Variable.get("optional", None)\ndag = DAG("v", description=Variable.get("re" + "gion"))'
            ),
            "dags/c.py": code(
                'from airflow.hooks.base import BaseHook\ndag = DAG("c", description=BaseHook.get_connection("db").host)'
            ),
            "dags/e.py": code('dag = DAG("e", description=os.environ["BUC" + "KET"])'),
            "dags/t.py": code(
                'with DAG("t"):\n    BashOperator(task_id="t", bash_command="echo {{ var.value.later }}")'
            ),
        },
        clean=False,
    )
    missing = [(need["name"], need["stops_import"]) for need in deployment["missing"]]
    assert missing == [("db", True), ("BUCKET", True), ("region", True), ("later", False)]
    page, values = f"{project.page}/deployments/1", {"variable:region": "west", "environment:BUCKET": "lake"}
    refused = submit(visitor, page, **values | {"connection:db": "not a uri"})
    assert "The Connection db" in refused.text
    assert ">west<" in refused.text, "what was typed is still there"
    submit(visitor, page, **values | {"connection:db": "postgres://me:pw@db.example/x"})
    until(lambda: len(project.dag_ids()) == 4, "the files to load")
    assert [project.get(f"/dags/{each}")["description"] for each in "cev"] == ["db.example", "lake", "west"]
    assert [need["name"] for need in project.deployment(1)["missing"]] == ["later"]
    assert len(project.own("GET", "/deployments")["deployments"]) == 1


def test_rollback_restores_code_dags_and_locked_packages(project, visitor, networked):
    source = """
        import six
        with DAG("talk", schedule=None):
            @task
            def say():
                with open("notes", "a+") as notes:
                    notes.write("x"), notes.seek(0)
                    return [six.__version__, notes.read()]
            say()
    """
    files = {"dags/a.py": code(source)}
    project.choose(packages=["six==1.16.0"])
    assert project.deploy(files | {"dags/b.py": says("b", "b")}).said()[0] == "1.16.0"
    project.choose(packages=["six==1.17.0"])
    assert project.deploy(files).said()[0] == "1.17.0"

    assert project.own("POST", "/deployments/1/activate")["dag_changes"] == {"b": ["added"]}
    assert [each["status"] for each in project.own("GET", "/deployments")["deployments"]] == [
        "superseded",
        "superseded",
        "active",
    ]
    assert project.said() == ["1.16.0", "xxx"], "what tasks wrote comes along"
    project.own("POST", "/deployments/1/activate")

    submit(visitor, f"{project.page}/deployments/3", restore="yes")
    assert project.deployment(3)["status"] == "active"
    assert (project.dag_ids(), project.said()) == (["talk"], ["1.17.0", "xxxx"])
    failed = project.built(project.upload(zipped(files | {"requirements.txt": "-r absent.txt"})))
    project.own("POST", f"/deployments/{failed['number']}/activate", 409)


def test_a_rollback_overrules_a_build_that_began_before_it(project):
    project.deploy({"dags/a.py": says("one")}).deploy({"dags/a.py": says("two")})
    slow = project.upload(zipped({"dags/a.py": says("three") + "wait_for('go')"}))
    project.own("POST", "/deployments/1/activate")
    project.set("go")
    assert (project.built(slow)["status"], project.said()) == ("superseded", "one")


class Editor:
    def __init__(self, visitor, project, path=None):
        self.visitor, self.url, self.path = visitor, f"{project.page}/files/edit", path
        self.page = visitor.get(self.url, params={"path": path})

    def save(self, text, **fields):
        opened = re.search(r'name="opened" value="(\w*)"', self.page.text)[1]
        fields = {"path": self.path, "opened": opened, "text": text.replace("\n", "\r\n")} | fields
        self.page = submit(self.visitor, self.url, **fields)
        return text_of(self.page)


def test_the_editor_shows_an_error_at_its_line_before_it_goes_live(project, visitor):
    Editor(visitor, project).save(says("one"), path="dags/a.py")
    assert project.said() == "one"
    editor, broken = Editor(visitor, project, "dags/a.py"), says("two") + "oops\n"
    page = editor.save(broken)
    assert f"dags/a.py, line {broken.count(chr(10))}" in page
    assert "NameError" in page
    assert "oops" in page.partition("<textarea")[2]
    assert (project.said(), project.get("/importErrors")["total_entries"]) == ("one", 0)
    assert "helper.py, line 2" in Editor(visitor, project).save("\ndef (:", path="include/helper.py")
    assert "is defined in both" in Editor(visitor, project).save(says("twin"), path="dags/twin.py")
    editor.save(broken, force="yes")
    assert project.get("/importErrors")["total_entries"] == 1
    Editor(visitor, project, "dags/a.py").save("", delete="yes")
    assert project.dag_ids() == []
    for path in ("../a.py", "/a.py", "dags/", ".git/config"):
        assert "alert-danger" in Editor(visitor, project).save("", path=path)


def test_two_peoples_edits_never_silently_overwrite_each_other(project, server, visitor):
    project.deploy({"dags/a.py": says("one"), "run.sh": "echo a\r\n"} | {f"{n}.txt": "" for n in range(4)})
    mine, theirs = (Editor(visitor, project, "dags/a.py") for _ in range(2))
    theirs.save(says("theirs"))
    page = mine.save(says("mine"))
    assert all(words in page for words in ("not as you opened it", "-     task(lambda: 'theirs'"))
    assert project.said() == "theirs"
    mine.save(says("mine"))
    assert project.said() == "mine"
    assert "not as you opened it" in Editor(visitor, project).save("", path="dags/a.py")

    editors = [Editor(visitor, project, f"{n}.txt") for n in range(4)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda editor: editor.save("was edited"), editors))
    assert all("was edited" in Editor(visitor, project, f"{n}.txt").page.text for n in range(4))
    Editor(visitor, project, "run.sh").save("echo b\n")
    assert "echo b\r\n" in Editor(visitor, project, "run.sh").page.text, "it keeps its line endings"
    assert "It replaced edits to 0.txt" in project.deploy({"dags/a.py": says("upload")}, clean=False)["warnings"][0]


def test_single_files_are_added_to_the_project(project, visitor):
    project.deploy({"etl/dags/team/a.py": says("one"), "etl/dags/b.py": says("b", "b"), "README": ""})
    files = [
        ("archive", ("a.py", says("two"))),
        ("archive", ("c.py", says("c", "c"))),
        ("archive", ("requirements.txt", "")),
    ]
    submit(visitor, f"{project.page}/deployments", files=files)
    changes = {"etl/dags/c.py": "added", "etl/dags/team/a.py": "changed", "etl/requirements.txt": "added"}
    assert (project.deployment(2)["file_changes"], project.said()) == (changes, "two")


def test_the_dag_folder_can_be_chosen(project, visitor):
    files = {"dags/a.py": says("a", "a"), "pipelines/b.py": says("b", "b")}
    project.deploy(files)
    assert "no such folder" in submit(visitor, f"{project.page}/settings", dags_folder="nope").text
    assert (
        project.deployment(project.own("PATCH", "", dags_folder="pipelines/")["deployment"])["dags_folder"]
        == "pipelines"
    )
    assert project.deploy(files).dag_ids() == ["b"]
    assert "no such folder" in project.upload(zipped({"dags/a.py": ""})).text
    submit(visitor, f"{project.page}/settings", dags_folder="")
    project.deployment(4)
    assert project.dag_ids() == ["a"]


def test_zipped_dags(project, visitor):
    source = code('from inner.words import WORD\nwith DAG("talk"):\n    task(lambda: WORD, task_id="say")()')
    packed = {
        "main.py": source,
        "inner/__init__.py": "",
        "inner/words.py": "WORD = 'zipped'",
        "inner/no.py": says("", "no"),
    }
    deployment = project.deploy(
        {"dags/bundle.zip": zipped(packed | {"bad.py": code("oops")}), "dags/junk.zip": "?"}, clean=False
    )
    assert [(error["file"], error["line"]) for error in deployment["errors"]] == [("dags/bundle.zip/bad.py", 14)]
    assert (project.dag_ids(), project.said()) == (["talk"], "zipped")
    assert "inner.words" in visitor.get(f"{project.page}/dags/talk/code").text


def test_a_preview_runs_no_schedule_has_only_chosen_secrets_and_leaves_nothing(project, server):
    source = """
        from airflow.datasets import Dataset
        with DAG("talk", schedule="@hourly", start_date=datetime(2024, 1, 1)):
            @task(outlets=[Dataset("d")])
            def say():
                Path("/data/closed").mkdir(0, exist_ok=True)
                return [[Variable.get(key, None) for key in ("chosen", "private")], os.getenv("PLAIN")]
            say()
        dag = DAG("follower", schedule=[Dataset("d")], start_date=datetime(2024, 1, 1))
        with DAG("endless", schedule=None):
            BashOperator(task_id="t", bash_command="while echo more; do sleep 0.1; done")
    """
    for key in ("chosen", "private"):
        project.set(key)
    project.setenv(PLAIN="prod")
    assert "no variable typo" in project.own("PUT", "/previews/try", 400, variables=["typo"])["detail"]
    preview = Project(server, "acme", project.own("PUT", "/previews/try", variables=["chosen"])["slug"]).deploy(source)
    assert preview.said() == [["yes", None], None]
    preview.trigger("endless").wait_for("t", "running")
    assert [run["run_type"] for run in preview.runs("~")] == ["manual", "manual"]
    preview.own("PUT", "/previews/inner", 409)
    project.own("PUT", "/previews/try", variables=[])
    assert preview.variable("chosen") is None

    query = f"from apps.projects.models import Project; print(*Project.objects.filter(parent__slug={project.slug!r}).values_list('pk', flat=True))"
    folders = [server.data / name / server.shell(query) for name in ("disks", "storage")]
    assert all(folder.exists() for folder in folders)
    project.own("PUT", "/previews/try", hours=0.0001)
    until(lambda: not server.shell(query), "its end")
    assert not any(folder.exists() for folder in folders)
    assert project.variable("private") == "yes"


@pytest.fixture
def deploy(server, project, tmp_path):
    def run(*options):
        target = ["--url", server.url, "--token", server.tokens["acme"], "--project", f"acme/{project.slug}"]
        return server.run("deploy", tmp_path / "etl", *target, *options, check=False)

    (tmp_path / "etl/dags").mkdir(parents=True)
    (tmp_path / "etl/dags/a.py").write_text(says("one"))
    return run


def test_the_deploy_command_leaves_out_what_git_ignores(deploy, project, tmp_path, visitor):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / "etl/env").mkdir()
    for name, text in {
        ".gitignore": ".env\n*.log",
        "etl/.gitignore": "!kept.log",
        "etl/.env": "",
        "etl/a.log": "",
        "etl/kept.log": "",
        "etl/env/pyvenv.cfg": "",
    }.items():
        (tmp_path / name).write_text(text)
    done = deploy()
    assert (done.returncode, done.stdout) == (0, f"talk: added\nDeployment 1 is active: {project.page}/deployments/1\n")
    assert re.findall(r'\?path=([^"]+)', visitor.get(f"{project.page}/files").text) == [
        ".gitignore",
        "dags/a.py",
        "kept.log",
    ]


def test_the_deploy_command_exits_with_1_on_any_error(deploy, project, server, tmp_path):
    assert json.loads(deploy("--preview", "pr-1", "--json").stdout)["status"] == "active"
    assert (Project(server, "acme", f"{project.slug}--pr-1").said(), project.dag_ids()) == ("one", [])
    (tmp_path / "etl/dags/bad.py").write_text(code("oops"))
    for options, status in ((["--strict"], "failed"), ([], "active")):
        done = deploy(*options)
        assert done.returncode == 1
        assert "dags/bad.py:14: error: NameError" in done.stdout
        assert f"is {status}" in done.stdout
    for options, words in (
        (["--token", "wrong"], "token"),
        (["--project", "acme/nope"], "no project"),
        (["--project", "x"], "ORGANIZATION"),
        (["--preview", ""], "needs a name"),
    ):
        done = deploy(*options)
        assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_a_project_deep_in_a_repository_has_the_paths_that_its_containers_had(project):
    source = code("""
        with DAG("talk", schedule=None):
            BashOperator(task_id="say", bash_command="cd $AIRFLOW_HOME; echo + >> data/in; echo $(cat dags/q.sql data/in)")
    """)
    files = {"README": "", "airflow/dags/a.py": source, "airflow/dags/q.sql": "q", "airflow/data/in": "in"}
    assert project.deploy(files).said() == "qin+"
    assert project.deploy(files | {"airflow/dags/q.sql": "r"}).said() == "rin+ +"
    assert project.deploy({name.replace("airflow", "moved"): text for name, text in files.items()}).said() == "qin+"


def test_no_way_of_reading_a_file_leaves_a_dag_stale(project):
    policy = (
        "def dag_policy(dag):\n    if dag.dag_id == 'ruled':\n        dag.description = open('config/rule.md').read()"
    )
    files = {
        "dags/data.py": tasks_from("data", "import pkgutil\nfound = pkgutil.get_data('common', 't.json').decode()"),
        "dags/both.py": tasks_from("both", "found = open('both.md', 'r+').read()"),
        "dags/ruled.py": code("dag = DAG('ruled')"),
        "dags/common/__init__.py": "",
        "config/airflow_local_settings.py": policy,
    }
    for text in "12":
        project.deploy(files | dict.fromkeys(["dags/common/t.json", "both.md", "config/rule.md"], text))
        assert [dag["description"][0] for dag in project.get("/dags")["dags"]] == [text] * 3


def test_a_rollback_to_a_broken_file_runs_what_ran_then(project):
    project.deploy({"dags/a.py": says("good")}).deploy({"dags/a.py": code("oops")}, clean=False)
    project.deploy({"dags/a.py": says("bad")}).own("POST", "/deployments/2/activate")
    assert project.said() == "good"


def test_what_tasks_wrote_outlives_held_back_builds_and_rollbacks(project):
    source = code(
        'with DAG("sh", schedule=None):\n    BashOperator(task_id="t", bash_command="cd /opt/airflow; {{ dag_run.conf.do }}")'
    )

    def shell(command):
        return project.run("sh", conf={"do": f"{command}; echo $(ls *.csv)"}).xcom("t")

    project.deploy({"dags/a.py": source})
    shell("touch kept.csv gone.csv")
    held = project.http.post(
        project.deployments, {"strict": True}, files={"archive": ("a.zip", zipped({"dags/a.py": ""}))}
    )
    assert "it has no DAG" in project.built(held)["errors"][0]["message"]
    project.deploy({"dags/a.py": source})
    assert shell("echo more >> gone.csv; rm gone.csv; touch new.csv") == "kept.csv new.csv"
    project.own("POST", "/deployments/1/activate")
    assert shell("true") == "kept.csv new.csv"
    project.deploy({"dags/a.py": source})
    assert shell("true") == "kept.csv new.csv"
