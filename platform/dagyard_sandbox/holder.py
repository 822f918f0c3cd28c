"""Makes the namespaces around a sandbox, then becomes bubblewrap.

It runs as a script, with no site packages, because it is on the path of every cold start. It tells the host when
the namespaces exist. The host then maps the users, starts the network and sends the plan.
"""

import ctypes
import marshal
import os
import resource
import struct
import sys
from _socket import AF_INET, AF_NETLINK, IPPROTO_TCP, SOCK_RAW, socket

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
# From linux/rtnetlink.h and linux/fib_rules.h.
RTM_NEWRULE, REQUEST_ACK_CREATE, RT_TABLE_MAIN = 32, 0x405, 254
FR_ACT_TO_TBL, FR_ACT_PROHIBIT = 1, 8
FRA_DST, FRA_PRIORITY, FRA_IP_PROTO, FRA_DPORT_RANGE = 1, 6, 22, 24

STAGE = "/dev/shm"
TENANT = 1000

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def add_rules(rules: list[tuple[bool, bytes, int, int]]) -> None:
    """Add routing rules, each (allowed, network, prefix length, port or 0). The first that matches decides."""
    link = socket(AF_NETLINK, SOCK_RAW)
    for priority, (allowed, network, prefix, port) in enumerate(rules, 1):
        action, table = (FR_ACT_TO_TBL, RT_TABLE_MAIN) if allowed else (FR_ACT_PROHIBIT, 0)
        body = struct.pack("8BI", AF_INET, prefix, 0, 0, table, 0, 0, action, 0)
        body += struct.pack("HH4sHHI", 8, FRA_DST, network, 8, FRA_PRIORITY, priority)
        if port:
            body += struct.pack("4H", 8, FRA_DPORT_RANGE, port, port)
            if port != 53:
                body += struct.pack("HHB3x", 5, FRA_IP_PROTO, IPPROTO_TCP)
        link.send(struct.pack("IHHII", 16 + len(body), RTM_NEWRULE, REQUEST_ACK_CREATE, priority, 0) + body)
        if error := -struct.unpack_from("i", link.recv(4096), 16)[0]:
            raise OSError(error, f"adding a routing rule: {os.strerror(error)}")
    link.close()


def stage(folders: list[str]) -> None:
    """Bind each folder at STAGE/<its position>, where the tenant's user can reach it though its parents are closed."""
    call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)
    opened = [os.open(folder, os.O_PATH) for folder in folders]
    call("mount", b"tmpfs", STAGE.encode(), b"tmpfs", 0, b"mode=755")
    for position, descriptor in enumerate(opened):
        os.mkdir(target := f"{STAGE}/{position}")
        call("mount", f"/proc/self/fd/{descriptor}".encode(), target.encode(), None, MS_BIND | MS_REC, None)


def main() -> None:
    os.umask(0o022)
    call("unshare", CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET)
    os.write(0, b"+")
    plan = marshal.loads(os.read(0, 1 << 20))
    add_rules(plan["rules"])
    stage(plan["folders"])
    for which, most in plan["rlimits"].items():  # Not before: the count of processes is then this sandbox's own.
        most = most if (hard := resource.getrlimit(which)[1]) == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(which, (most, most))
    with open("/proc/self/oom_score_adj", "w") as score:  # A machine that runs out kills tenants before PostgreSQL.
        score.write("1000")
    if plan["leave_root"]:
        os.setgroups([])
        os.setresgid(TENANT, TENANT, TENANT)
        os.setresuid(TENANT, TENANT, TENANT)
    os.execve(plan["command"][0], plan["command"], {})


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
