"""What the pages do with large, odd and hostile content."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import history
from support import SHELL, submit, until

COUNT_QUERIES = """
    import json, psycopg
    from django.test import Client
    from apps.accounts.models import User
    client, queries, execute = Client(HTTP_HOST="127.0.0.1"), [], psycopg.Cursor.execute
    client.force_login(User.objects.get(email="owner@acme.example"))
    psycopg.Cursor.execute = lambda *given, **more: queries.append(1) or execute(*given, **more)
    def count(url):
        for _ in range(2):
            queries.clear()
            assert client.get(url).status_code == 200, url
        return len(queries)
    print(json.dumps([count(url) for url in %r]))
"""


def test_no_pages_count_of_queries_grows_with_the_rows(server):
    counts = []
    for dags, runs in ((10, 3), (70, 40)):
        history.fill(project := history.deploy(server.project(), dags), 1, runs)
        urls = [f"{project.page}/{path}".rstrip("/") for path in history.PAGES]
        counts.append(json.loads(server.shell(COUNT_QUERIES % urls)))
    assert [path for path, few, many in zip(history.PAGES, *counts, strict=True) if many > few or many > 25] == []


def test_paging_through_tasks_and_logs_gives_each_once(project, visitor):
    history.fill(history.deploy(project, 10), 1, 2)
    for start in ("tasks", "logs?q=loaded"):
        url, seen = f"{project.page}/{start}", []
        while url:
            page = visitor.get(url).text
            seen += re.findall(r"/dags/([^\"]+/tasks/t\d)", page)
            older = re.search(r'href="(\?[^"]*before=[^"]+)">Older', page)
            url = older and f"{project.page}/{start.partition('?')[0]}{older[1].replace('&amp;', '&')}"
        assert (len(seen), len(set(seen))) == (200, 200)


def test_pitfall_12_huge_logs_open_in_part_and_download_in_flat_memory(server, project, visitor):
    def peak_megabytes():
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in server.pids("gunicorn"))
        return max(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) // 1024

    run = project.deploy("""
        with DAG("loud", schedule=None):
            @task
            def talk(lines, length):
                for _ in range(lines):
                    print("x" * length)
                raise ValueError("the end")
            for name, size in {"eight": (80_000, 99), "five_hundred": (500, 999_999), "one_line": (1, 50_000_000)}.items():
                talk.override(task_id=name)(*size)
    """).run("loud")
    for pid in server.pids("gunicorn"):
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = peak_megabytes()
    for name, size in {"eight": 8, "five_hundred": 500, "one_line": 50}.items():
        pages = [visitor.get(f"{run.page}/tasks/{name}{query}").text for query in ("", "?q=the+end", "?end=1000")]
        assert ("ValueError: the end" in pages[0], "are left out" in pages[0], max(map(len, pages)) < 300_000) == (
            True,
        ) * 3
        assert (
            sum(map(len, visitor.get(f"{run.page}/tasks/{name}/log", stream=True).iter_content(2**20))) // 10**6 == size
        )
    assert peak_megabytes() - before < 100


def test_rendered_templates_are_masked_while_a_task_runs_and_after(server, project, visitor):
    """Pitfall 10."""
    project.connect("db", "postgres", password="a!b/c$d%9")
    run = project.deploy("""
        with DAG("fields", schedule=None):
            task(lambda **_: wait_for("go"), task_id="t")(uri="{{ conn.db.get_uri() }}", day="day {{ ds }}", env={"P": "{{ conn.db.password }}", "API_KEY": "typed-in"}, many=list(range(10**5)))
    """).trigger("fields")
    pages = [until(lambda: (text := visitor.get(f"{run.page}/tasks/t").text) and "Rendered templates" in text and text)]
    project.set("go")
    pages.append(visitor.get(f"{run.succeeded().page}/tasks/t").text)
    assert all("postgres://:***@" in page and "day 20" in page and len(page) < 100_000 for page in pages)
    assert not re.search(r"a!b/c|a%21b|typed-in", "".join(pages) + server.dump())


def test_skipping_a_catch_up_runs_only_the_latest_interval_also_with_a_timetable_of_ones_own(project, visitor):
    start = (datetime.now(UTC) - timedelta(days=9, hours=12)).replace(microsecond=0)
    project.deploy(f"""
        from airflow.timetables.interval import CronDataIntervalTimetable
        class Own(CronDataIntervalTimetable):
            pass
        for name, schedule in (("plain", (cron := "{start.minute} {start.hour} * * *")), ("own", Own(cron, "UTC"))):
            with DAG(name, schedule=schedule, start_date=datetime.fromisoformat({start.replace(second=0).isoformat()!r})):
                EmptyOperator(task_id="t")
    """)
    url = f"{project.page}/dags-actions?do=unpause&dag=plain&dag=own"
    assert visitor.get(url).text.count("9 catch-up runs would start") == 2
    assert visitor.get(f"{project.page}/dags/own/schedule").text.count('<td class="text-nowrap">') == 5
    submit(visitor, url, skip="yes")
    for name in ("plain", "own"):
        assert [run["logical_date"][:10] for run in project.finished_runs(name, 1)] == [
            f"{start + timedelta(days=8):%F}"
        ]


def test_a_run_shows_the_code_that_it_had(project, visitor):
    run = project.deploy({"dags/a.py": f"{SHELL}# the old words"}).shell("true")
    project.deploy({"dags/a.py": f"{SHELL}# the new words"})
    assert "the old words" in visitor.get(f"{run.page}/code").text
    assert "the new words" in visitor.get(f"{project.page}/dags/shell/code").text


def test_the_disks_page_follows_no_link_and_leaves_no_folder(project, visitor, tmp_path):
    (tmp_path / "private").write_text("the host's")
    project.deploy({"dags/shell.py": SHELL}).shell(
        f"cd /data; ln -s {tmp_path} out; ln -s {tmp_path}/private file; mkfifo pipe; mkdir in; ln -s {tmp_path} in/out; echo odd > $'\\xff.txt'"
    ).succeeded()
    page = f"{project.page}/disk"
    for query in (
        "path=/data/out",
        "path=/data/out&file=private",
        "file=file",
        "file=pipe",
        "path=/data/../..",
        "file=../../../keys.json",
        "path=/etc",
    ):
        text = visitor.get(f"{page}?{query}").text
        assert ("alert-danger" in text, "the host" in text or ">private<" in text) == (True, False), query
    assert visitor.get(f"{page}?file=%25FF.txt").text == "odd\n"
    submit(visitor, f"{page}?path=/data/out", page, files={"files": ("planted", b"x")})
    submit(visitor, page, files={"files": ("file", b"ours")})
    for name in ("in", "out", "..", "%FF.txt"):
        submit(visitor, page, delete=name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("private", "the host's")]
    assert project.shell("echo $(ls /data; cat /data/file)").xcom("run") == "file pipe ours"
