"""Run in new user, network and mount namespaces, which have no way out. Joins them to a second network namespace that
plays every other host, starts Dagyard as an ordinary user, and prints which of those hosts a task can reach."""

import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

from pyroute2 import IPRoute

from support import DAGYARD, Server

OURS, PUBLIC = "11.0.0.1", "11.0.0.2"
OTHERS = [PUBLIC, "10.1.0.2", "10.1.0.3", "10.2.0.2", "169.254.1.1", "100.64.0.2"]
TARGETS = {
    "a public host": (PUBLIC, 80),
    "a public host by name": ("service.example", 80),
    "an allowed port": ("10.1.0.2", 80),
    "an allowed range": ("10.2.0.2", 81),
    "another port of the allowed host": ("10.1.0.2", 81),
    "a private host": ("10.1.0.3", 80),
    "a link-local host": ("169.254.1.1", 80),
    "a host in the shared range": ("100.64.0.2", 80),
    "the server's own public address": (OURS, 80),
    "the server through the gateway": ("198.18.0.1", 80),
}
DIALS = f"""
    import socket
    def reaches(target):
        try:
            socket.create_connection(target, 20).close()
        except OSError:
            return False
        return True
    with DAG("dials", schedule=None):
        task(lambda: {{name: reaches(target) for name, target in {TARGETS}.items()}}, task_id="t")()
"""


def bring_up(routes, name, addresses):
    (index,) = routes.link_lookup(ifname=name)
    for address in addresses:
        routes.addr("add", index=index, address=address, prefixlen=24)
    routes.link("set", index=index, state="up")


def listen():
    return [socket.create_server(("", port)) for port in (80, 81)]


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
        bring_up(routes, "ours", [OURS])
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
            print(json.dumps(server.project().deploy(DIALS).run("dials").xcom("t")))


if __name__ == "__main__":
    main(Path(sys.argv[1])) if sys.argv[1:] else be_the_others()
