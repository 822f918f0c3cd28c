"""Signing up and in, on a server with mail, open sign-up and an identity provider."""

import base64
import hmac
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import jwt
import pytest

from receivers import Mailbox, body_of, new_address
from support import SHELL, Server, free_port, http, join, shown_once, submit, with_token

PASSWORD = "kettle-lantern-9"


class IdentityProvider(BaseHTTPRequestHandler):
    """It signs in whoever `server.claims` names."""

    def do_GET(self):
        path, query, issuer = urlsplit(self.path).path, parse_qs(urlsplit(self.path).query), self.server.issuer
        if path == "/authorize":
            self.send_response(302)
            self.send_header(
                "Location", f"{query['redirect_uri'][0]}?{urlencode({'code': 'c', 'state': query['state'][0]})}"
            )
            return self.end_headers()
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        identity = self.server.claims | {"iss": issuer, "aud": "dagyard", "exp": time.time() + 600}
        places = {f"{name}_endpoint": f"{issuer}/{name}" for name in ("token", "userinfo")}
        replies = {
            "/token": {"access_token": "a", "id_token": jwt.encode(identity, "k" * 32)},
            "/userinfo": self.server.claims,
        }
        body = replies.get(path) or places | {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/authorize",
            "jwks_uri": "",
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def forget_attempts(open_server):
    """All come from one address, which may only try so often."""
    open_server.forget_attempts()


@pytest.fixture(scope="module")
def provider():
    with ThreadingHTTPServer(("127.0.0.1", free_port()), IdentityProvider) as running:
        running.issuer = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(scope="module")
def mailbox():
    with Mailbox() as running:
        yield running


@pytest.fixture(scope="module")
def open_server(tmp_path_factory, mailbox, provider):
    oidc = {"OIDC_ISSUER": provider.issuer, "OIDC_CLIENT_ID": "dagyard", "OIDC_SECRET": "shh", "OIDC_NAME": "Acme ID"}
    with Server(tmp_path_factory.mktemp("open"), EMAIL_URL=mailbox.url, SIGN_UP="open", **oidc) as running:
        yield running
    assert "Traceback" not in running.output, running.output


def link_in(mail):
    return re.search(r"http://\S+", body_of(mail))[0]


def sign_in(server, email, password=PASSWORD):
    person = http()
    return person, submit(person, f"{server.url}/accounts/login/", login=email, password=password)


def signed_up(server, mailbox):
    submit(http(), f"{server.url}/accounts/signup/", email=(email := new_address()), password1=PASSWORD)
    submit(http(), link_in(mailbox.wait(email)[0]))
    return email, sign_in(server, email)[0]


def totp(secret, steps_ahead=0):
    digest = hmac.digest(base64.b32decode(secret), (int(time.time()) // 30 + steps_ahead).to_bytes(8), "sha1")
    return f"{(int.from_bytes(digest[digest[-1] & 15 :][:4]) & 0x7FFFFFFF) % 10**6:06}"


def add_second_factor(server, person):
    """Returns its secret and a recovery code."""
    page = person.get(url := f"{server.url}/accounts/2fa/totp/activate/")
    if "reauthenticate" in page.url:
        page = submit(person, page.url, password=PASSWORD, next=urlsplit(url).path)
    secret = re.search(r'value="([A-Z2-7]{32})"', page.text)[1]
    codes = submit(person, url, page=server.url, code=totp(secret)).text
    return secret, re.search(r"<textarea[^>]*>\s*(\d{8})", codes)[1]


def test_signing_up_needs_the_mailed_link_and_gives_only_a_few_organizations(open_server, mailbox):
    submit(person := http(), f"{open_server.url}/accounts/signup/", email=(email := new_address()), password1=PASSWORD)
    assert "confirm-email" in sign_in(open_server, email)[1].url
    submit(person, link_in(mailbox.wait(email)[0]))
    person, _ = sign_in(open_server, email.upper())
    pages = [
        submit(person, f"{open_server.url}/organizations", page=open_server.url, slug=f"mine{n}").text for n in range(4)
    ]
    assert ["cannot make another" in page for page in pages] == [False, False, False, True]


def test_by_default_only_the_invited_can_sign_up_and_only_with_their_address(server):
    assert "By invitation only" in http().get(f"{server.url}/accounts/signup/").text
    link = shown_once(
        submit(server.operator, f"{server.url}/operator", slug="customer", email="first@customer.example")
    )
    page = (stranger := http()).get(link).url
    assert "The invitation is for first@" in submit(stranger, page, email=new_address(), password1=PASSWORD).text
    owner = join(link, "first@customer.example")
    assert "Create project" in owner.get(server.url).text
    assert "cannot make another" in submit(owner, f"{server.url}/organizations", page=server.url, slug="more").text


def test_with_a_mail_server_only_the_invited_address_gets_the_link(open_server, mailbox):
    sent = submit(
        open_server.visitor(),
        f"{open_server.url}/o/acme",
        action="invite",
        email=(email := new_address()),
        role="viewer",
    )
    assert "/invitations/" not in sent.text
    assert "acme" in join(link_in(mailbox.wait(email)[0]), email).get(open_server.url).text
    assert len(mailbox.of(email)) == 1


def test_a_password_reset_ends_other_sessions_and_so_can_their_list(open_server, mailbox):
    email, old = signed_up(open_server, mailbox)
    submit(person := http(), f"{open_server.url}/accounts/password/reset/", email=email)
    submit(
        person,
        person.get(link_in(mailbox.wait(email, 2)[1])).url,
        password1="another-lantern-7",
        password2="another-lantern-7",
    )
    assert "/login/" in old.get(open_server.url).url
    here, there = (sign_in(open_server, email, "another-lantern-7")[0] for _ in range(2))
    sessions = f"{open_server.url}/accounts/sessions/"
    assert here.get(sessions).text.count("python-requests") == 2
    submit(here, sessions)
    assert ["/login/" in each.get(open_server.url).url for each in (here, there)] == [False, True]


def test_guessing_a_password_is_cut_short(open_server, mailbox):
    email, _ = signed_up(open_server, mailbox)
    for guess in range(5):
        sign_in(open_server, email, f"guess{guess}")
    assert "Too many failed login attempts" in sign_in(open_server, email)[1].text


def test_a_required_second_factor_with_recovery_codes_outlasts_a_new_master_key(open_server, mailbox):
    server, (email, owner) = open_server, signed_up(open_server, mailbox)
    submit(owner, f"{server.url}/organizations", page=server.url, slug="strict")
    project = server.project(org="strict").deploy(
        {"dags/shell.py": SHELL}
    )  # By another owner, who has no second factor.
    project.set("kept", "value")
    page = f"{server.url}/o/strict/settings"
    assert "Add a second factor to your own" in submit(owner, page, action="require_second_factor").text
    secret, recovery = add_second_factor(server, owner)
    submit(owner, page, action="require_second_factor")
    assert "requires a second factor" in project.request("GET", "/dags").text
    assert "/accounts/" in server.visitor("strict").get(project.page).url
    assert secret not in server.dump()

    server.run("admin", "rotate-key")
    keys = json.loads((file := server.data / "keys.json").read_text())
    file.write_text(json.dumps(keys | {"master_keys": keys["master_keys"][:1]}))
    assert len(keys["master_keys"]) == 2
    for code, gets_in in ((totp(secret, 1), True), (recovery, True), (recovery, False)):
        person, asked = sign_in(server, email)
        assert (submit(person, asked.url, code=code).url == f"{server.url}/") == gets_in
    assert "2fa/authenticate" in http().get(server.sign_in_link(email)).url
    made = submit(owner, f"{server.url}/account", action="add_token", name="mine", place="strict", role="owner", days=7)
    project.http = with_token(shown_once(made))
    assert (project.shell("true").state, project.variable("kept")) == ("success", "value")
    server.run("admin", "remove-second-factor", "--email", email)
    assert sign_in(server, email)[1].url == f"{server.url}/"


@pytest.mark.parametrize(("has_account", "is_verified"), [(True, True), (False, True), (True, False)])
def test_single_sign_on_trusts_only_a_verified_address(open_server, mailbox, provider, has_account, is_verified):
    email = signed_up(open_server, mailbox)[0] if has_account else new_address()
    provider.claims, person = {"sub": email, "email": email, "email_verified": is_verified}, http()
    login = f"{open_server.url}/accounts/login/"
    assert "Continue with Acme ID" in person.get(login).text
    submit(person, f"{open_server.url}/accounts/oidc/sso/login/", page=login)
    assert (email in person.get(f"{open_server.url}/account").text) == is_verified


def test_behind_tls_cookies_are_secure_and_djangos_checks_are_clean(tmp_path):
    with Server(tmp_path, PUBLIC_URL="https://dagyard.example") as server:
        assert "no issues" in server.run("manage", "check", "--deploy", "--fail-level=WARNING").stdout
        plain = http().get(f"{server.url}/account", allow_redirects=False)
        assert plain.headers["Location"] == "https://dagyard.example/account"
        link = server.sign_in_link("owner@localhost").replace("https://dagyard.example", server.url)
        proxied = {"Host": "dagyard.example", "X-Forwarded-Proto": "https", "X-Forwarded-For": "1.1.1.1, 203.0.113.7"}
        response = http().get(link, headers=proxied, allow_redirects=False)
        (session,) = (each for each in response.cookies if each.name.startswith("__Host-dagyard_session"))
        assert (
            session.secure,
            session.has_nonstandard_attr("HttpOnly"),
            "Strict-Transport-Security" in response.headers,
        ) == (True,) * 3
        log = (
            http()
            .get(f"{server.url}/o/local/audit", headers=proxied | {"Cookie": f"{session.name}={session.value}"})
            .text
        )
        assert ("203.0.113.7" in log, "1.1.1.1" in log) == (True, False)
