import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import Server, free_port  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--slow", action="store_true", help="also run Hive, dbt, real Airflow, every provider, and more settings"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("slow"):
        pytest.skip("it runs with --slow")


class Prices(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps({"bitcoin": {"usd": 64000.5, "usd_24h_change": -1.25}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def web_api():
    """The port of a web service on loopback that `server` lets tenants reach."""
    with ThreadingHTTPServer(("127.0.0.1", free_port()), Prices) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield service.server_port
        service.shutdown()


@pytest.fixture(scope="session")
def ports():
    """For the outside systems that tests start. `server` lets tenants reach them."""
    return {
        name: free_port()
        for name in ("postgres", "mysql", "s3", "web", "docker", "index", "git_http", "git_https", "git_ssh", "airflow")
    }


@pytest.fixture(scope="session")
def server(tmp_path_factory, web_api, ports):
    allowed = ",".join(f"127.0.0.1:{port}" for port in (web_api, *ports.values()))
    with Server(tmp_path_factory.mktemp("server"), EGRESS_ALLOW=allowed, GIT_POLL_SECONDS=3600) as running:
        yield running
    assert "Traceback" not in running.output, running.output


@pytest.fixture
def project(server):
    return server.project()


@pytest.fixture(scope="session")
def visitor(server):
    return server.visitor()


@pytest.fixture(scope="session")
def networked(server):
    server.skip_without_network()
