"""Here `server` has a mail server."""

import pytest

from receivers import Hooks, Mailbox, new_address
from support import Server, free_port


@pytest.fixture(scope="package")
def mailbox():
    with Mailbox() as running:
        yield running


@pytest.fixture(scope="package")
def hooks():
    with Hooks() as running:
        yield running


@pytest.fixture(scope="package")
def own_port():
    """For a project's own mail server."""
    return free_port()


@pytest.fixture(scope="package")
def server(tmp_path_factory, mailbox, hooks, own_port):
    settings = {
        "EMAIL_URL": mailbox.url,
        "EMAIL_FROM": "Dagyard <alerts@dagyard.example>",
        "EGRESS_ALLOW": f"127.0.0.1:{hooks.server_port},127.0.0.1:{own_port}",
        "LEASE_SECONDS": 8,
    }
    with Server(tmp_path_factory.mktemp("mailing"), **settings) as running:
        yield running
    assert "Traceback" not in running.output, running.output


@pytest.fixture(scope="package")
def visitor(server):
    return server.visitor()


@pytest.fixture
def project(server):
    """With no rule."""
    project = server.project()
    project.own("DELETE", f"/rules/{project.own('GET', '/rules')['rules'][0]['id']}", 204)
    return project


@pytest.fixture
def me(project):
    """An address, which the project's code knows as the variable ME."""
    project.setenv(ME=(address := new_address()))
    return address
