"""A new user's first minutes, in Firefox."""

import os
import re

import pytest
from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from support import PATIENCE, Project, Server, code, free_port, from_conda, says, zipped

MINE = """
    with DAG("mine", schedule="@daily", start_date=datetime(2024, 1, 1), catchup=False):
        @task
        def talk():
            print("the first line")
            wait_for("go")
            print("the second line")
            wait_for("finish")
        talk()
"""


@pytest.fixture
def browser():
    home = from_conda("firefox", "firefox", "geckodriver", "gtk3", "alsa-lib", "dbus")
    options = webdriver.FirefoxOptions()
    options.binary_location = str(home / "bin/FirefoxApp/firefox")
    options.add_argument("-headless")
    # Anything but loopback goes to a closed port, so a page that needed a CDN would fail.
    options.set_preference("network.proxy.type", 1)
    for scheme in ("http", "ssl"):
        options.set_preference(f"network.proxy.{scheme}", "127.0.0.1")
        options.set_preference(f"network.proxy.{scheme}_port", free_port())
    service = webdriver.FirefoxService(
        str(home / "bin/geckodriver"), env=os.environ | {"LD_LIBRARY_PATH": str(home / "lib")}
    )
    with webdriver.Firefox(options, service) as driver:
        yield driver


def test_from_the_printed_link_to_a_green_run(tmp_path, browser):
    wait = WebDriverWait(browser, PATIENCE, 0.1, [NoSuchElementException, StaleElementReferenceException])

    def click(words):
        path = f'//*[self::a or self::button][starts-with(normalize-space(), "{words}")]'
        wait.until(lambda _: browser.find_element("xpath", path).click() is None, f"nothing says {words}")

    def see(selector, words):
        wait.until(lambda _: words in browser.find_element("css selector", selector).text, f"no {words} in {selector}")

    (archive := tmp_path / "mine.zip").write_bytes(
        zipped({"mine/dags/mine.py": code(MINE), "mine/dags/bad.py": code("oops")})
    )
    with Server(tmp_path) as server:
        browser.get(re.search(r"http://\S+/sign-in/\w+", server.output)[0])
        click("examples")
        see("table", "heartbeat")

        click("Dagyard")
        wait.until(lambda _: browser.find_element("name", "slug")).send_keys("first")
        click("Create project")
        wait.until(lambda _: browser.find_element("name", "archive")).send_keys(str(archive))
        wait.until(lambda _: browser.find_element("xpath", '//button[.="Deploy"]')).click()
        see("h1", "active")
        see("main", "NameError: name 'oops' is not defined")

        click("mine")
        click("Unpause")
        click("scheduled__")
        click("talk")
        see(".log", "the first line")
        browser.execute_script("window.neverReloaded = true")
        assert "second" not in browser.find_element("css selector", ".log").text
        project = Project(server, "local", "first")
        project.set("go")
        see(".log", "the first line\nthe second line")
        see("h1", "running")
        project.set("finish")
        see("h1", "success")
        assert browser.execute_script("return window.neverReloaded")
        assert browser.find_element("css selector", ".log").text == "the first line\nthe second line"

        click("mine")
        see("table", "success")
        assert "bg-green" in browser.find_element("css selector", "table .badge").get_attribute("class")


def test_a_folder_is_uploaded_and_a_file_in_it_edited(browser, server, project):
    wait = WebDriverWait(browser, PATIENCE, 0.1, [NoSuchElementException, StaleElementReferenceException])

    def see(selector, words):
        wait.until(lambda _: words in browser.find_element("css selector", selector).text, f"no {words} in {selector}")

    long_name = f"dags/{'é' * 70}.py"
    files = {long_name: says("one"), ".gitignore": ".env", ".env": "SECRET=1", "env/pyvenv.cfg": "", "env/lib.py": ""}
    browser.get(server.sign_in_link("owner@acme.example"))
    browser.get(project.page)
    browser.execute_script(  # The driver cannot choose a folder.
        """const [chosen, input] = [new DataTransfer(), document.getElementById("pick-folder")];
        for (const text of Object.values(arguments[0])) chosen.items.add(new File([text], "file"));
        input.files = chosen.files;
        Object.keys(arguments[0]).forEach((name, place) =>
          Object.defineProperty(input.files[place], "webkitRelativePath", {value: `etl/${name}`}));
        input.dispatchEvent(new Event("change"));""",
        files,
    )
    see("h1", "active")
    browser.get(f"{project.page}/files")
    assert browser.find_element("css selector", ".list-group").text.split() == [".gitignore", long_name]

    browser.find_element("link text", long_name).click()
    wait.until(lambda _: browser.find_element("id", "numbers").text)
    browser.find_element("id", "text").send_keys("if True:", Keys.ENTER, "oops")
    browser.find_element("xpath", '//button[.="Check and deploy"]').click()
    see("main", "NameError")
    see("#numbers mark", str(says("").count("\n") + 2))
    browser.find_element("xpath", '//button[.="Deploy it anyway"]').click()
    see(".diff", "+     oops")
    browser.find_element("xpath", '//button[starts-with(., "Undo")]').click()
    see("h1", "Deployment 1")
    see("h1", "active")

    browser.get(f"{project.page}/deployments")
    browser.execute_script(
        """const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([arguments[0]], "dropped.py"));
        document.getElementById("upload").dispatchEvent(new DragEvent("drop", {dataTransfer}));""",
        says("dropped", "dropped"),
    )
    see("h1", "Deployment 4")
    see("h1", "active")
    assert project.dag_ids() == ["dropped", "talk"]
