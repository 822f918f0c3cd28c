"""A real mail server and a web server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from support import free_port, until


def new_address():
    return f"{uuid.uuid4().hex[:10]}@example.com"


def body_of(mail, kind="plain"):
    return mail.get_body([kind]).get_content().replace("\r\n", "\n")


class Mailbox:
    def __init__(self, port=None, login=None, host="127.0.0.1", **options):
        self.port, self.options, self.mails, self.refusals = port or free_port(), options, [], {}
        self.host, self.url = host, f"smtp://{host}:{self.port}"
        if login:
            options["auth_required"] = True
            options["authenticator"] = lambda *given: AuthResult(
                success=(given[-1].login.decode(), given[-1].password.decode()) == login, handled=False
            )

    def __enter__(self):
        self.controller = Controller(
            self, self.host, self.port, ready_timeout=60, server_hostname="test", **self.options
        )
        self.controller.start()
        return self

    def __exit__(self, *_):
        self.controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.envelope, mail.is_secure, mail.arrived_at = envelope, bool(session.ssl), time.time()
        self.mails.append(mail)
        return "250 OK"

    def of(self, address):
        return [mail for mail in self.mails if address in mail.envelope.rcpt_tos]

    def wait(self, address, count=1):
        until(lambda: len(self.of(address)) >= count, f"{count} mails to {address}")
        return self.of(address)

    def subjects(self, address, count=1):
        return [mail["Subject"].partition("] ")[2] for mail in self.wait(address, count)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        hook = self.server.hooks[self.path]
        status, headers = hook.answers.pop(0) if hook.answers else (200, {})
        hook.calls.append(SimpleNamespace(headers=self.headers, body=body, json=json.loads(body)))
        hook.may_answer.wait()
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


class Hooks(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", free_port()), _Handler)
        self.hooks = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Hook:
    """One URL. It gives `answers`, each a status and headers, and after them 200."""

    def __init__(self, server, *answers):
        path = f"/{uuid.uuid4().hex}"
        self.url, self.answers, self.calls = f"http://127.0.0.1:{server.server_port}{path}", list(answers), []
        self.may_answer, server.hooks[path] = threading.Event(), self
        self.may_answer.set()

    def wait(self, count=1):
        until(lambda: len(self.calls) >= count, f"{count} calls")
        return [call.json for call in self.calls]

    def titles(self, count=1):
        return [each["title"] for each in self.wait(count)]
