"""The egress rule: tenants reach the public internet, and no private address unless the operator allows it."""

from __future__ import annotations

import os
import re
import select
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Literal

from dagyard_sandbox.errors import SandboxError

ADDRESS, GATEWAY = "198.18.0.2", "198.18.0.1"
# Every block in IANA's special-purpose registry that is not globally reachable, then multicast and the reserved rest.
CLOSED = (
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24",
    "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
    "168.63.129.16/32",  # Azure's host agent, the one metadata service on a public address.
)  # fmt: skip

Rule = tuple[bool, bytes, int, int]


@dataclass(frozen=True)
class Egress:
    """The operator's exceptions."""

    networks: tuple[IPv4Network, ...] = ()
    services: tuple[tuple[str, int], ...] = ()

    @classmethod
    def parse(cls, text: str) -> Egress:
        networks, services = [], []
        for entry in filter(None, map(str.strip, text.split(","))):
            service = re.fullmatch(r"([\w.-]+):([0-9]{1,5})", entry)
            if service and 0 < int(service[2]) < 65536:
                services.append((service[1], int(service[2])))
                continue
            try:
                networks.append(IPv4Network(entry, strict=False))
            except ValueError:
                raise ValueError(f"{entry!r} is neither host:port nor an IPv4 range such as 10.2.0.0/16.") from None
            if networks[-1].is_loopback:
                raise ValueError(f"{entry!r} is this machine, which is opened a port at a time: 127.0.0.1:PORT.")
        return cls(tuple(networks), tuple(services))

    def standing(self, host: str, port: int) -> Literal["allowed", "closed", "public"]:
        """What a sandbox would find. For calls that the server makes, pass the very address that it will connect to."""
        try:
            address = IPv4Address(socket.gethostbyname(host))
        except (OSError, UnicodeError):
            return "allowed" if (host, port) in self.services else "public"
        rules, ports = self.resolve()
        if address.is_loopback:
            return "allowed" if port in ports else "closed"
        for allow, network, length, only_port in rules:
            if address in IPv4Network((network, length)) and only_port in (0, port):
                return "allowed" if allow else "closed"
        return "public"

    def resolve(self) -> tuple[list[Rule], list[int]]:
        """The routing rules of a sandbox that starts now, and the ports of the host's loopback that it gets."""
        allowed = [(IPv4Network(GATEWAY), 53), *((network, 0) for network in self.networks)]
        ports = []
        for host, port in self.services:
            with suppress(socket.gaierror):  # A name that is down stays closed, and must not stop other tasks.
                for address in socket.gethostbyname_ex(host)[2]:
                    if IPv4Address(address).is_loopback:
                        ports.append(port)
                    else:
                        allowed.append((IPv4Network(address), port))
        closed = [*map(IPv4Network, CLOSED), *_own_addresses()]
        rules = [(True, network, port) for network, port in allowed] + [(False, network, 0) for network in closed]
        return [(allow, each.network_address.packed, each.prefixlen, port) for allow, each, port in rules], ports


def _own_addresses() -> set[IPv4Network]:
    found, address = set(), ""
    for words in map(str.split, Path("/proc/self/net/fib_trie").read_text().splitlines()):
        if words[0] == "|--":
            address = words[1]
        elif words[1:] == ["host", "LOCAL"]:
            found.add(IPv4Network(address + words[0]))
    return {network for network in found if not network.is_loopback}


def pasta_command(pasta: Path, holder_pid: int, ports: list[int]) -> list[str]:
    return [
        *(str(pasta), "--foreground", "--quiet", "--config-net", "--ipv4-only", "--pid", "/dev/stdout"),
        # With an address of its own, the sandbox has no route to the host's subnet that would outrank the rules.
        *("--address", ADDRESS, "--netmask", "30", "--gateway", GATEWAY, "--no-map-gw", "--dns-forward", GATEWAY),
        *("-t", "none", "-u", "none", "-U", "none", "-T", ",".join(map(str, sorted(set(ports)))) or "none"),
        *(("--runas", "0") if os.geteuid() == 0 else ()),
        str(holder_pid),
    ]


def await_pasta(pasta: subprocess.Popen[bytes]) -> None:
    """It prints its process id once the interface is up."""
    assert pasta.stdout
    said, poller = b"", select.poll()  # select() refuses a descriptor above 1,023.
    poller.register(pasta.stdout, select.POLLIN)
    while poller.poll(20_000) and (more := os.read(pasta.stdout.fileno(), 4096)):
        said += more
        if re.search(rb"^\d+\n", said, re.MULTILINE):
            pasta.stdout.close()  # It ignores SIGPIPE, and must never block on a warning that nobody reads.
            return
    last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
    raise SandboxError(f"pasta did not start: {last_line}")
