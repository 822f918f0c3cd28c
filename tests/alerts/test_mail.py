"""The mail that DAG code asks for."""

import os
import signal
from pathlib import Path

import pytest

from receivers import Mailbox, body_of, new_address
from support import Server, code, files_in, self_signed, submit, until

SENDS = """
    from airflow.utils.email import send_email
    with DAG("sends", schedule=None):
        task(lambda dag_run: send_email(**{"subject": "Hello", "html_content": "<p>Hi</p>"} | dag_run.conf), task_id="send")()
"""


@pytest.mark.parametrize("dialect", [2, 3])
def test_a_task_mails_on_a_retry_a_failure_and_a_success_as_its_flags_say(server, mailbox, dialect):
    usual, no_retries, glad = new_address(), new_address(), new_address()
    project = server.project(dialect).deploy(f"""
        with DAG("flags", schedule=None, default_args={{"retries": 1, "retry_delay": timedelta(0)}}):
            BashOperator(task_id="usual", bash_command="false", email={usual!r})
            BashOperator(task_id="quiet", bash_command="false", email=[{no_retries!r}], email_on_retry=False)
            BashOperator(task_id="glad", bash_command="true", email={glad!r}, email_on_success=True)
            BashOperator(task_id="silent", bash_command="true", email={glad!r})
    """)
    project.run("flags")
    assert len(project.messages(5)) == 5
    assert sorted(mailbox.subjects(usual)) == [
        "usual of flags failed",
        "usual of flags failed, and will be tried again",
    ]
    assert mailbox.subjects(no_retries) == ["quiet of flags failed"]
    assert mailbox.subjects(glad) == ["glad of flags succeeded"]


def test_a_failure_mail_has_the_error_the_masked_log_and_a_link(project, me, mailbox, visitor):
    """Pitfalls 10 and 23."""
    project.connect("db", "postgres", password="a!b/c$d%9")
    project.deploy("""
        from airflow.hooks.base import BaseHook
        with DAG("sales", schedule=None):
            @task(email=os.environ["ME"])
            def load():
                db = BaseHook.get_connection("db")
                print(*(f"line {number}" for number in range(100)), sep="\\n")
                print("<b>bold</b>", db.password, db.get_uri())
                raise ValueError(f"größer 失败 <script> {db.password}")
            load()
    """)
    run = project.run("sales")
    (mail,) = mailbox.wait(me)
    text, html = body_of(mail), body_of(mail, "html")
    assert (mail["Subject"], mail["From"]) == (
        f"[acme/{project.slug}] load of sales failed",
        "Dagyard <alerts@dagyard.example>",
    )
    assert "ValueError: größer 失败 <script> ***" in text
    assert ("line 99\n<b>bold</b> ***" in text, "line 50" in text) == (True, False)
    assert ("größer 失败 &lt;script&gt;" in html, "<b>" in html) == (True, False)
    assert not any(form in text + html for form in ("a!b/c", "a%21b%2Fc"))
    assert "größer" in visitor.get(link := text.split()[-1]).text
    assert (link.endswith("/load"), run.state) == (True, "failed")


def test_the_operator_renders_its_fields_copies_and_attaches(project, me, mailbox):
    copied, hidden = new_address(), new_address()
    source = f"""
        from airflow.operators.email import EmailOperator
        with DAG("news", schedule=None, params={{"to": os.environ["ME"]}}):
            BashOperator(task_id="write", bash_command=r"printf 'a,b\\n\\377' > /tmp/größe.csv") >> EmailOperator(
                task_id="send", to="{{{{ params.to }}}}", cc=["Ünal Team <{copied}>"], bcc={hidden!r},
                subject="größer 失败 {{{{ dag.dag_id }}}}\\nBcc: thief@example.com\\n", html_content="body.html",
                files=["/tmp/größe.csv", "dags/body.html"], custom_headers={{"X-Team": "data", "From": "boss@example.com"}},
            )
    """
    project.deploy({"dags/a.py": code(source), "dags/body.html": "<p>From {{ task.task_id }} &amp; co</p>"})
    project.run("news").succeeded()
    (mail,) = mailbox.wait(me)
    assert mail.envelope.rcpt_tos == [me, copied, hidden]
    assert mail.get_all("Subject") == ["größer 失败 news Bcc: thief@example.com"]
    assert (mail["Cc"], mail["Bcc"], mail["X-Team"]) == (f"Ünal Team <{copied}>", None, "data")
    assert mail.get_all("From") == ["Dagyard <alerts@dagyard.example>"]
    assert (body_of(mail), body_of(mail, "html")) == ("From send & co\n", "<p>From send &amp; co</p>\n")
    first, second = mail.iter_attachments()
    assert (first.get_filename(), first.get_payload(decode=True), second.get_filename()) == (
        "größe.csv",
        b"a,b\n\xff",
        "body.html",
    )


@pytest.mark.parametrize(
    ("mail", "words"),
    [
        ({"to": "nobody"}, "“nobody” is not an email address"),
        ({"to": []}, "needs 1 to 100 recipients"),
        ({"to": "a@example.com", "files": "gone.csv"}, "The attachment gone.csv does not exist"),
        ({"to": "a@example.com", "conn_id": "gone"}, "no Connection gone"),
    ],
)
def test_a_mail_that_cannot_be_sent_fails_its_task_with_the_cause(project, mail, words):
    assert words in project.deploy(SENDS).run("sends", conf=mail).tasks()["send"]["state_reason"]
    assert project.own("GET", "/messages")["messages"] == []


def test_a_wrong_address_in_code_is_a_warning_of_its_file(project, visitor):
    project.deploy('with DAG("typo", schedule=None):\n    EmptyOperator(task_id="a", email="me@, ok@example.com")')
    assert "which are not addresses: me@" in visitor.get(f"{project.page}/dags/typo").text


def test_mail_that_code_asks_for_is_never_grouped(project, me, mailbox):
    project.deploy(
        'with DAG("bad", schedule=None):\n    BashOperator(task_id="a", bash_command="false", email=os.environ["ME"])'
    )
    for _ in range(3):
        project.run("bad")
    assert mailbox.subjects(me, 3) == ["a of bad failed"] * 3


def test_a_refusal_is_shown_and_leaves_the_tasks_state_and_the_other_recipients_alone(project, mailbox, visitor):
    """Pitfall 23."""
    good, full, gone = new_address(), new_address(), new_address()
    mailbox.refusals |= {full: "452 Mailbox full", gone: "550 No such user"}
    project.deploy(SENDS).run("sends", conf={"to": gone}).succeeded()
    (failed,) = project.messages()
    assert failed["status"] == "failed"
    assert f"{gone} was refused: 550 No such user" in visitor.get(f"{project.page}/alerts/messages/{failed['id']}").text
    project.run("sends", conf={"to": [good, full]})
    until(lambda: project.own("GET", "/messages")["messages"][0]["attempts"])
    mailbox.refusals.clear()
    project.own("POST", f"/messages/{failed['id']}/resend", 202)
    assert [each["status"] for each in project.messages(2)] == ["sent", "sent"]
    assert [len(mailbox.of(each)) for each in (good, full, gone)] == [1, 1, 1]
    project.own("POST", f"/messages/{failed['id']}/resend", 409)


def test_a_projects_own_server_with_starttls_and_a_login(project, me, mailbox, own_port, tmp_path):
    tls, certificate = self_signed(tmp_path)
    project.connect(
        "smtp_default", "smtp", host="127.0.0.1", port=own_port, login="us@example.com", password="s3cret pass"
    )
    with Mailbox(own_port, ("us@example.com", "s3cret pass"), tls_context=tls, require_starttls=True) as own:
        project.deploy(SENDS).run("sends", conf={"to": me})
        attempts = until(lambda: project.own("GET", "/messages")["messages"][0]["attempts"])
        assert "CERTIFICATE_VERIFY_FAILED" in attempts[0]["result"]
        project.choose(certificates=certificate)
        (mail,) = own.wait(me)
    assert (mail.is_secure, mail["From"], mailbox.of(me)) == (True, "us@example.com", [])


def test_a_projects_own_server_obeys_the_egress_rule(project, me, mailbox):
    project.connect(
        "smtp_default",
        "smtp",
        host="localhost",
        port=mailbox.port,
        login="us@example.com",
        extra='{"disable_tls": true}',
    )
    project.deploy(SENDS).run("sends", conf={"to": me})
    attempts = until(lambda: project.own("GET", "/messages")["messages"][0]["attempts"])
    assert ("is a private address" in attempts[0]["result"], mailbox.of(me)) == (True, [])


DIES = """
    def record(name):
        def callback(context):
            time.sleep(1 if name == "retry" else 0)
            with open("/data/calls", "a") as file:
                print(name, file=file)
        return callback
    with DAG("dies", schedule=None):
        @task(retries=1, retry_delay=timedelta(0), email=os.environ["ME"], email_on_retry=False,
              on_retry_callback=record("retry"), on_failure_callback=record("failure"))
        def work(dag_run):
            print("begun", flush=True)
            time.sleep(600) if dag_run.conf["waits"] else os.kill(os.getpid(), 9)
        task(lambda: 1, task_id="first")() >> work()
    with DAG("calls", schedule=None):
        BashOperator(task_id="read", bash_command="touch /data/calls; sort /data/calls | xargs echo called")
"""


@pytest.mark.parametrize(("victim", "words"), [("task", "SIGKILL"), ("worker", "worker")])
def test_each_death_costs_one_try_and_is_told_once(server, project, me, mailbox, victim, words):
    """Pitfall 8."""
    run = project.deploy(DIES).trigger("dies", conf={"waits": victim == "worker"})
    for number in (1, 2) if victim == "worker" else ():
        run.wait_for_log("work", "begun", number)
        until(lambda number=number: number == 1 or "retry" in project.run("calls").xcom("read"))
        os.kill(server.pids("dagyard worker")[0], signal.SIGKILL)
    assert (run.wait().states(), run.tries()["work"]) == ({"first": "success", "work": "failed"}, 2)
    assert all(words in run.log("work", number) for number in (1, 2))
    until(lambda: project.run("calls").xcom("read") == "called failure retry")
    assert (mailbox.subjects(me), len(project.messages())) == (["work of dies failed"], 1)


def test_mail_outlasts_no_mail_server_an_outage_and_a_restart_and_keeps_to_the_quota(tmp_path):
    tls, _ = self_signed(tmp_path)
    mailbox, me = Mailbox(login=("dag yard", "p@ss"), tls_context=tls), new_address()
    with Server(tmp_path) as server:
        project, visitor = server.project().deploy(SENDS), server.visitor()
        run = project.run("sends", conf={"to": me, "subject": "Held"}).succeeded()
        (held,) = project.messages()
        assert (held["status"], "was not sent, since there is no mail server" in run.log("send")) == ("held", True)
        assert "Some mail was not sent" in visitor.get(project.page).text
        assert "Hi" in visitor.get(f"{project.page}/alerts/messages/{held['id']}").text
    server.environment |= {
        "DAGYARD_EMAIL_URL": f"smtp://dag%20yard:p%40ss@127.0.0.1:{mailbox.port}?tls=required",
        "DAGYARD_MAILS_A_DAY": "2",
        "SSL_CERT_FILE": str(tmp_path / "tls.pem"),
    }
    with server:
        project.run("sends", conf={"to": me, "subject": "Outage"}).succeeded()
        until(lambda: len(project.own("GET", "/messages")["messages"][0]["attempts"]) > 1)
    with mailbox, server:
        assert "Connection refused" in project.messages(2)[1]["attempts"][0]["result"]
        assert sorted((mail["Subject"], mail.is_secure) for mail in mailbox.of(me)) == [
            ("Held", True),
            ("Outage", True),
        ]
        assert "Some mail was not sent" not in visitor.get(project.page).text
        project.run("sends", conf={"to": me})
        assert (
            "has sent its 2 mails"
            in until(lambda: project.own("GET", "/messages")["messages"][0]["attempts"])[0]["result"]
        )
        channel = project.own("GET", "/channels")["channels"][0]
        assert (
            "A test of the channel"
            in submit(visitor, f"{project.page}/alerts", action=f"test_channel:{channel['id']}").text
        )
        assert mailbox.subjects("owner@acme.example") == ["A test of the channel owner@acme.example"]
    assert len(mailbox.of(me)) == 2


def test_the_articles_coffee_reminder_and_late_report(server, mailbox):
    (project := server.project()).deploy(files_in(Path(__file__).parent.parent / "articles"), clean=False)
    project.run(
        "shell",
        conf={"command": "mkdir -p /home/kitchen; touch /home/kitchen/low.tmp; echo [] > /opt/airflow/things.json"},
    )
    project.run("coffee", logical_date="2021-01-02T00:00:00Z").succeeded()
    (mail,) = until(lambda: [each for each in mailbox.of("kitchen@example.com") if each["Subject"] == "Buy coffee"])
    assert body_of(mail) == "On offer on 2021-01-02: ['kenya', 'sumatra']\n"
    assert [each.get_filename() for each in mail.iter_attachments()] == ["things.json"]
    project.unpause("report")  # Its first 16 runs wait for a file, and years more wait for them.
    subjects = mailbox.subjects("reports@example.com")
    project.pause("report")
    assert subjects == ["16 or more catch-up or backfill runs of report began past the SLA"]


def test_the_smtp_providers_operator_and_notifier_need_no_connection(server, mailbox):
    server.skip_without_network()
    me = new_address()
    project = server.project(3).deploy(f"""
        from airflow.providers.smtp.notifications.smtp import SmtpNotifier
        from airflow.providers.smtp.operators.smtp import EmailOperator
        with DAG("provider", schedule=None):
            told = SmtpNotifier(to={me!r}, from_email="team@example.com", subject="{{{{ ti.task_id }}}} ended")
            EmailOperator(task_id="send", to={me!r}, subject="Report", html_content="Hi", on_success_callback=told)
    """)
    project.run("provider").succeeded()
    assert {mail["Subject"]: mail["Reply-To"] for mail in mailbox.wait(me, 2)} == {
        "Report": None,
        "send ended": "team@example.com",
    }
