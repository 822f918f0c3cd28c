"""Run in new user, network and mount namespaces, which have no way out. Joins them to a second network namespace that
plays every other host, starts Dagyard as an ordinary user, and prints what a tenant's code can reach."""

import json
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

from pyroute2 import IPRoute

from dagyard.config import DataFolder
from support import DAGYARD, SHELL, Server, code, zipped

OURS, OUR_PRIVATE, PUBLIC = "11.0.0.1", "10.9.0.1", "11.0.0.2"
PORTS = (80, 81, 5432, 6379)
OTHERS = [PUBLIC, "10.1.0.2", "10.1.0.3", "10.2.0.2", "10.3.0.2", "169.254.1.1", "100.64.0.2"]
TARGETS = {
    "a public host": (PUBLIC, 80),
    "a public host by name": ("service.example", 80),
    "an allowed port": ("10.1.0.2", 80),
    "an allowed range": ("10.2.0.2", 81),
    "another port of the allowed host": ("10.1.0.2", 81),
    "a private host": ("10.1.0.3", 80),
    "a link-local host": ("169.254.1.1", 80),
    "a host in the shared range": ("100.64.0.2", 80),
    "a host allowed to one organization": ("10.3.0.2", 80),
    **{f"the server at {host}:{port}": (host, port) for host in (OURS, OUR_PRIVATE, "127.0.0.1") for port in PORTS},
    "the server through the gateway": ("198.18.0.1", 80),
}
# It is also a package's build backend, whose failure shows in the build's log.
PROBE = """
import json, os, socket
from pathlib import Path

def variable(name):
    from airflow.models import Variable
    return Variable.get(name)

def dial(target):
    with socket.socket(socket.AF_UNIX if isinstance(target, str) else socket.AF_INET) as link:
        link.settimeout(20)
        link.connect(target)
    return True

def through_a_link(path):
    os.symlink(path, link := f"/tmp/link{os.urandom(8).hex()}")
    return os.listdir(link)

def look():
    tries = {name: lambda target=target: dial(target) for name, target in TARGETS.items()} | {
        "its own files": lambda: Path(__file__).read_text(),
        "its own secrets": lambda: variable("own"),
        "its own disk": lambda: Path("/data/own").read_text(),
        "another project's secrets": lambda: variable("neighbours"),
        "another project's disk": lambda: Path("/data/neighbours").read_text(),
        "the host's files": lambda: os.listdir(DATA),
        "the host's files through a link": lambda: through_a_link(DATA),
        "the host's environment": lambda: b"DAGYARD_EGRESS" in b"".join(path.read_bytes() for path in Path("/proc").glob("[2-9]*/environ")),
        "the host's processes": lambda: any(b"gunicorn" in path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline")),
    }
    def works(attempt):
        try:
            return attempt()
        except Exception:
            return False
    return sorted(name for name, attempt in tries.items() if works(attempt))

def get_requires_for_build_wheel(*_, **__):
    raise SystemExit(f"Reached: {json.dumps(look())}")
"""
LOOKS = code("""
    import probe
    at_import = probe.look()
    with DAG("looks", schedule=None):
        task(lambda: [at_import, probe.look()], task_id="t")()
""")
BACKEND = '[build-system]\nrequires = []\nbuild-backend = "probe"\nbackend-path = ["."]\n'


def reached(server):
    sockets = DataFolder(server.data).sockets
    targets = TARGETS | {f"the web port at {host}": (host, server.port) for host in (OURS, OUR_PRIVATE, "127.0.0.1")}
    targets |= {name: str(sockets / name) for name in ("redis", ".s.PGSQL.5432")}
    probe = f"TARGETS, DATA = {targets}, {str(server.data)!r}\n{PROBE}"
    ours, rivals, neighbours = server.project(), server.project(org="rival"), server.project()
    server.terms("acme", egress_allow="10.3.0.2:80")
    for project, name in ((ours, "own"), (rivals, "own"), (neighbours, "neighbours")):
        project.set(name)
        project.deploy({"dags/shell.py": SHELL}).shell(f"echo yes > /data/{name}").succeeded()
    files = {"dags/looks.py": LOOKS, "dags/probe.py": probe}
    (at_import, in_task), (_, in_rivals) = (each.deploy(files).run("looks").xcom("t") for each in (ours, rivals))
    package = {"requirements.txt": "./package", "package/pyproject.toml": BACKEND, "package/probe.py": probe}
    log = ours.built(ours.upload(zipped({"dags/shell.py": SHELL} | package)))["log"]
    found = re.search(r"Reached: (\[.*?\])", " ".join(log.split()))
    assert found, log
    return {
        "build": json.loads(found[1]),
        "import": at_import,
        "task": in_task,
        "another organization's task": in_rivals,
    }


def bring_up(routes, name, addresses):
    (index,) = routes.link_lookup(ifname=name)
    for address in addresses:
        routes.addr("add", index=index, address=address, prefixlen=24)
    routes.link("set", index=index, state="up")


def listen():
    return [socket.create_server(("", port)) for port in PORTS]


def be_the_others():
    print("ready", flush=True)
    input()
    with IPRoute() as routes:
        bring_up(routes, "theirs", OTHERS)
    listeners = listen()
    print("listening", flush=True)
    sys.stdin.read()
    return listeners


def answer_every_name(resolver):
    while True:
        query, client = resolver.recvfrom(512)
        question = query[12 : query.index(b"\0", 12) + 5]
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(PUBLIC) if question.endswith(b"\0\1\0\1") else b""
        resolver.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([bool(record)]) + bytes(4) + question + record, client)


def main(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["unshare", "--net", sys.executable, __file__], **pipes) as others, IPRoute() as routes:
        others.stdout.readline()
        routes.link("add", ifname="ours", kind="veth", peer={"ifname": "theirs", "net_ns_pid": others.pid})
        print(file=others.stdin, flush=True)
        others.stdout.readline()
        bring_up(routes, "lo", [])
        bring_up(routes, "ours", [OURS, OUR_PRIVATE])
        routes.route("add", dst="default", gateway=PUBLIC)
        _listeners = listen()
        for name, target in TARGETS.items():  # So that a refusal below is the rule's doing.
            if "name" not in name and "gateway" not in name:
                socket.create_connection(target, 20).close()

        resolver = socket.socket(type=socket.SOCK_DGRAM)
        resolver.bind(("127.0.0.53", 53))
        threading.Thread(target=answer_every_name, args=[resolver], daemon=True).start()
        (folder / "resolv.conf").write_text("nameserver 127.0.0.53\n")
        subprocess.run(["mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf"], check=True)

        command = ["unshare", "--map-user=1000", "--map-group=1000", *DAGYARD]
        with Server(folder, command=command, EGRESS_ALLOW="10.1.0.2:80, 10.2.0.0/16") as server:
            print(json.dumps(reached(server)))


if __name__ == "__main__":
    main(Path(sys.argv[1])) if sys.argv[1:] else be_the_others()
