"""What people do with the pages, in Chromium."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from browsing import DESKTOP, PHONE, chromium, tab
from showcase import EMPTY_PAGES, FAILED, FULL_PAGES, OTHER_PAGES, WAITING, showcase
from support import Project, Run, code, says, zipped

TALKS = """
    with DAG("mine", schedule=None):
        @task
        def talk():
            print("the first line")
            wait_for("go")
            print("the second line")
            wait_for("finish")
            return "said"
        talk()
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found or pytest.skip("Chromium is not installed, and Playwright's own could not be started")


@pytest.fixture(scope="module")
def shop(server):
    return showcase(server.project())


@pytest.fixture
def page(browser, visitor):
    with tab(browser, visitor) as opened:
        yield opened


def click(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).first.click()


def press(page, name):
    click(page, name, "button")


def see(page, words, selector="main"):
    expect(page.locator(selector)).to_contain_text(words)


@pytest.mark.parametrize(
    ("size", "scheme", "is_full"),
    [pytest.param(DESKTOP, "light", True, marks=pytest.mark.slow), (PHONE, "dark", True), (DESKTOP, "light", False)],
    ids=str,
)
def test_no_page_has_a_serious_fault_or_is_wider_than_the_screen(browser, server, visitor, shop, size, scheme, is_full):
    project, faults = shop if is_full else server.project(), []
    urls = [f"{project.page}/{path}".rstrip("/") for path in (FULL_PAGES if is_full else EMPTY_PAGES[:6])]
    urls += [f"{server.url}/{path}" for path in OTHER_PAGES if is_full]
    with tab(browser, visitor, viewport=size, color_scheme=scheme) as page:
        for url in urls:
            assert page.goto(url).ok, url
            found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
            faults += [
                (url, each["id"], each["nodes"][0]["html"][:200])
                for each in found
                if each["impact"] in ("serious", "critical")
            ]
            faults += [(url, "too wide")] * (page.evaluate("document.documentElement.scrollWidth") > size["width"])
    assert not faults, "\n".join(map(str, faults))


def test_a_new_project_is_led_to_a_first_green_run_whose_log_is_live(page, server, tmp_path):
    (archive := tmp_path / "mine.zip").write_bytes(
        zipped({"mine/dags/mine.py": code(TALKS), "mine/dags/bad.py": code("oops")})
    )
    page.goto(server.url)
    page.get_by_label("New project’s name").fill("first")
    press(page, "Create project")
    see(page, "Step 1 of 3")
    page.locator("#archive").set_input_files(archive)
    press(page, "Deploy")
    see(page, "NameError: name 'oops' is not defined")
    click(page, "Home")
    see(page, "Step 3 of 3")
    click(page, "Run mine")
    press(page, "Start the run")
    click(page, "talk")
    see(page, "the first line", ".log")
    page.evaluate("window.neverReloaded = true")
    (project := Project(server, "acme", "first")).set("go")
    see(page, "the second line", ".log")
    project.set("finish")
    see(page, "success", "h1")
    see(page, "said", "#results")
    assert (page.locator(".log").inner_text(), page.evaluate("window.neverReloaded")) == (
        "the first line\nthe second line\nReturned: 'said'\n",
        True,
    )
    click(page, "Home")
    expect(page.locator("#failing")).to_be_visible()
    expect(page.locator("#steps")).to_have_count(0)


def test_from_an_alerts_link_to_a_rerun_in_three_clicks_on_a_phone(browser, project, visitor):
    project.deploy("""
        with DAG("night", schedule=None):
            task(lambda: Variable.get("mended"), task_id="load")() >> EmptyOperator(task_id="report")
    """)
    run = project.run("night")
    link = re.search(
        r"http://\S+/tasks/load", visitor.get(f"{project.page}/alerts/messages/{project.messages()[0]['id']}").text
    )[0]
    project.set("mended")
    with tab(browser, visitor, viewport=PHONE) as page:
        page.goto(link)
        expect(page.locator("#exception")).to_be_in_viewport()
        see(page, "mended", "#exception")
        click(page, "Run again…")
        see(page, "2 tasks will run again")
        assert run.state == "failed"
        expect(page.get_by_role("button", name="Run again")).to_be_in_viewport()
        press(page, "Run again")
        see(page, "success", "h1")
    run.succeeded()


def test_the_home_and_each_waiting_thing_say_why(page, shop):
    page.goto(shop.page)
    for part, words in {
        "failing": "`total` is missing",
        "late": "partners",
        "asking": "Ship it?",
        "running": "release",
        "next": "partners",
    }.items():
        see(page, words, f"#{part}")
    for path, words in {
        "dags/archive": "The DAG is paused",
        "dags/revenue": "It waits for an update of: s3://shop/refunds",
        "dags/orders": "has no more dates",
        "dags/shell": "only when it is triggered",
        "dags/release/runs/now/tasks/ship": "It waits for: approve",
        f"{FAILED}/tasks/report": "It did not run, because of: load",
        f"{WAITING}/tasks/wait": "It is deferred until",
        f"{WAITING}/tasks/send": "Its pool “partner_api” does not exist",
    }.items():
        page.goto(f"{shop.page}/{path}")
        see(page, words, ".why")
    click(page, "The pools")
    page.get_by_label("Slots", exact=True).fill("2")
    press(page, "Add the pool")
    Run(shop, "partners", "now").wait_for("send", "success")


def test_the_list_filters_keeps_its_ticks_as_it_updates_and_offers_to_skip_a_catch_up(page, shop):
    page.goto(f"{shop.page}/dags")
    see(page, "At 06:30, Monday through Friday")
    page.get_by_label("Which DAGs").select_option("failing")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.goto(f"{shop.page}/dags?tag=finance")
    page.get_by_label("Find a DAG").fill("reven")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page).to_have_url(re.compile("q=reven"))
    page.goto(f"{shop.page}/dags")
    page.get_by_label("Choose shell").check()
    page.get_by_role("link", name="archive").select_text()
    shop.pause("shell")
    expect(page.get_by_role("button", name="Unpause shell")).to_be_visible()
    assert (page.get_by_label("Choose shell").is_checked(), page.evaluate("String(getSelection())")) == (
        True,
        "archive",
    )
    press(page, "Unpause…")
    press(page, "Unpause")
    see(page, "only when it is triggered")
    page.go_back()
    page.go_back()
    press(page, "Unpause archive")
    see(page, "12 catch-up runs would start")
    press(page, "Skip to the latest")
    see(page, "no more dates")
    assert shop.runs("archive") == []


def test_a_dags_grid_graph_timeline_durations_docs_and_code(page, shop):
    page.goto(f"{shop.page}/dags/orders")
    expect(page.locator("#runs a")).to_have_count(14)
    page.get_by_label("extract.fetch, 3 instances: success").first.click()
    expect(page.locator("tbody tr")).to_have_count(3)
    click(page, "Graph")
    see(page, "has rows", ".graph")
    see(page, "3/3", ".graph")
    page.locator(".graph a.opened").click()
    see(page, "4 of 4 done", ".graph")
    expect(page.locator(".graph")).not_to_contain_text("list_regions")
    page.go_back()
    see(page, "list_regions", ".graph")
    click(page, "Timeline")
    expect(page.locator("tr", has_text="load").locator("rect")).to_have_count(2)
    click(page, "orders")
    click(page, "Durations")
    expect(page.locator(".chart a")).to_have_count(14)
    click(page, "Docs")
    see(page, "the warehouse", ".prose strong")
    expect(page.locator(".prose script, .prose [href]")).to_have_count(0)
    page.get_by_role("navigation", name="DAG").get_by_role("link", name="Code").click()
    see(page, 'with DAG("orders"', ".code")
    page.goto(f"{shop.page}/dags/partners/schedule")
    expect(page.locator("tbody td:nth-child(2)")).to_have_text(["2099-01-01"] * 5)


def test_a_tasks_tries_log_templates_usage_and_note(page, shop):
    page.goto(f"{shop.page}/{FAILED}/tasks/load")
    see(page, "2026-03-19", "#results")
    see(page, "peak memory", "#summary")
    see(page, "1,204 rows", ".log .ansi-2")
    assert "opened the warehouse" not in page.locator(".log").inner_text()
    page.get_by_text("Connecting").click()
    assert "opened the warehouse" in page.locator(".log").inner_text()
    page.get_by_role("link", name="Try 1").click()
    page.get_by_label("Least level").select_option("WARNING")
    press(page, "Search")
    see(page, "no customer", ".log")
    expect(page.locator(".log")).not_to_contain_text("staged")
    with page.expect_download() as download:
        click(page, "Download the log")
    assert "staged" in download.value.path().read_text()
    page.get_by_text("Add a note").click()
    page.get_by_label("Note").fill("Asked *the DBA*")
    press(page, "Save the note")
    see(page, "the DBA", ".prose em")


def test_triggering_from_params_approving_marking_stopping_and_backfilling(page, shop):
    page.goto(f"{shop.page}/dags/release/trigger")
    page.get_by_label("version").fill("2.0")
    page.get_by_label("dry_run").check()
    page.get_by_text("Date, id and conf").click()
    page.get_by_label("Run id").fill("second")
    page.get_by_label("Logical date").fill("2026-05-04T10:00")
    page.get_by_label("Run id").focus()
    see(page, "ds 2026-05-04")
    press(page, "Start the run")
    click(page, "Answer its question")
    run = Run(shop, "release", "second")
    assert shop.get(run.path)["conf"] == {
        "version": "2.0",
        "dry_run": True,
        "copies": 2,
        "sql": "-- all\nselect 1",
    }
    page.get_by_label("Approve").check()
    press(page, "Answer")
    see(page, "success", "h1")
    click(page, "approve")
    page.get_by_text("Mark as", exact=True).click()
    click(page, "Failed…")
    page.get_by_label("Tasks downstream").check()
    see(page, "2 tasks will fail")
    press(page, "Mark as failed")
    see(page, "failed", "h1")
    page.goto(run.page)
    click(page, "Run again…")
    press(page, "Run again")
    see(page, "It waits for a person")
    click(page, "Stop…")
    press(page, "Stop")
    see(page, "failed", "h1")
    page.goto(f"{shop.page}/dags/archive/backfills")
    page.get_by_label("First day (UTC)").fill("2026-01-03")
    page.get_by_label("Last day").fill("2026-01-04")
    press(page, "Count the runs")
    see(page, "2 runs, from")
    press(page, "Start")
    see(page, "2 dates")


def test_runs_tasks_logs_assets_and_errors_across_dags(page, shop):
    page.goto(f"{shop.page}/runs?dag=orders")
    page.get_by_label("State").select_option("failed")
    press(page, "Filter")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.goto(f"{shop.page}/tasks?state=upstream_failed&task=rep")
    expect(page.locator("tbody tr")).to_have_count(2)
    click(page, "Search logs")
    page.get_by_label("Text").fill("IS MISSING FROM")
    press(page, "Search")
    expect(page.locator(".log")).to_have_count(4)
    click(page, "Assets")
    expect(page.locator(".graph a")).to_have_count(5)
    click(page, "s3://shop/orders")
    expect(page.get_by_role("link", name="orders · load")).to_have_count(12)
    page.goto(shop.page)
    click(page, "See why")
    see(page, "dags/draft.py, line")


def test_the_disk_is_browsed_filled_and_emptied(page, shop):
    page.goto(f"{shop.page}/disk")
    click(page, "exports/")
    page.get_by_label("Files to upload").set_input_files(
        {"name": "größe 100%.csv", "mimeType": "text/csv", "buffer": b"a,b"}
    )
    press(page, "Upload")
    with page.expect_download() as download:
        click(page, "größe 100%.csv")
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("größe 100%.csv", "a,b")
    assert shop.shell("echo ,c >> /data/exports/g*; cat /data/exports/*").xcom("run") == "a,b,c"
    page.get_by_text("Delete…").click()
    press(page, "Delete for good")
    see(page, "Nothing is here")


def test_a_users_zone_and_theme(browser, server):
    project = server.project(org="tokyo").deploy({"dags/a.py": says("hi")})
    run = project.run("talk", logical_date="2026-01-01T00:00:00Z")
    with tab(browser, server.visitor("tokyo")) as page:
        page.goto(run.page)
        click(page, "UTC")
        page.get_by_label("Time zone").select_option("Asia/Tokyo")
        page.get_by_label("Theme").select_option("dark")
        press(page, "Save")
        page.goto(run.page)
        see(page, "2026-01-01 09:00:00 JST")
        assert page.evaluate("getComputedStyle(document.body).colorScheme") == "dark"
    assert project.get(run.path)["logical_date"] == "2026-01-01T00:00:00Z"


def test_a_folder_is_uploaded_and_a_file_in_it_edited(page, project):
    long_name = f"dags/{'é' * 70}.py"
    files = {long_name: says("one"), ".gitignore": ".env", ".env": "SECRET=1", "env/pyvenv.cfg": "", "env/lib.py": ""}
    page.goto(project.page)
    page.evaluate(
        """(files) => { const [chosen, input] = [new DataTransfer(), document.getElementById("pick-folder")];
        for (const text of Object.values(files)) chosen.items.add(new File([text], "file"));
        input.files = chosen.files;
        Object.keys(files).forEach((name, place) => Object.defineProperty(input.files[place], "webkitRelativePath", {value: `etl/${name}`}));
        input.dispatchEvent(new Event("change")); }""",
        files,
    )
    see(page, "active", "h1")
    click(page, "Files")
    expect(page.locator(".list-group a")).to_have_text([".gitignore", long_name])
    click(page, long_name)
    see(page, "1", "#numbers")
    page.locator("#text").press("Control+End")
    page.keyboard.type("if True:\noops")
    press(page, "Check and deploy")
    see(page, "NameError")
    see(page, str(says("").count("\n") + 2), "#numbers mark")
    press(page, "Deploy it anyway")
    see(page, "oops", ".diff .added:last-of-type")
    page.get_by_role("button", name="Undo").click()
    see(page, re.compile(r"Deployment 1\s.*active"), "h1")
    page.goto(f"{project.page}/deployments")
    page.evaluate(
        """(text) => { const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "dropped.py"));
        document.getElementById("upload").dispatchEvent(new DragEvent("drop", {dataTransfer})); }""",
        says("dropped", "dropped"),
    )
    see(page, re.compile(r"Deployment 4\s.*active"), "h1")
    assert project.dag_ids() == ["dropped", "talk"]


def test_a_live_update_keeps_the_scroll_position_and_an_open_form(page, project):
    run = project.deploy("""
        with DAG("long", schedule=None):
            task(lambda: wait_for("go"), task_id="first")() >> [EmptyOperator(task_id=f"t{n}") for n in range(40)]
    """).trigger("long")
    page.goto(run.wait_for("first", "running").page)
    page.get_by_text("Add a note").click()
    page.get_by_label("Note").fill("half a thought")
    page.evaluate("scrollTo({top: 600, behavior: 'instant'})")
    top = "document.elementFromPoint(640, 400).closest('tr').querySelector('a').textContent"
    before = page.evaluate(top)
    run.mark("t39", "skipped")
    see(page, "skipped")
    assert (page.evaluate(top), page.evaluate("scrollY") > 500) == (before, True)
    expect(page.get_by_label("Note")).to_be_visible()
    expect(page.get_by_label("Note")).to_have_value("half a thought")
