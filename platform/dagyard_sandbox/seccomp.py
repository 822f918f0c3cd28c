"""The system calls that a sandbox may not make, as a program for the kernel's filter."""

from __future__ import annotations

import errno
import functools
import os
import socket
import struct

from dagyard_sandbox.errors import SandboxError

# Each has its number on x86-64, then on ARM64. They are those that no pipeline needs and that attacks on kernels use.
REFUSED = {
    "ptrace": (101, 117), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271), "kcmp": (312, 272),
    "pidfd_getfd": (438, 438), "unshare": (272, 97), "setns": (308, 268), "chroot": (161, 51), "pivot_root": (155, 41),
    "mount": (165, 40), "umount2": (166, 39), "open_tree": (428, 428), "move_mount": (429, 429), "fsopen": (430, 430),
    "fsconfig": (431, 431), "fsmount": (432, 432), "fspick": (433, 433), "mount_setattr": (442, 442),
    "open_by_handle_at": (304, 265), "quotactl": (179, 60), "quotactl_fd": (443, 443), "fanotify_init": (300, 262),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219), "bpf": (321, 280),
    "perf_event_open": (298, 241), "userfaultfd": (323, 282), "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426), "io_uring_register": (427, 427), "init_module": (175, 105),
    "finit_module": (313, 273), "delete_module": (176, 106), "kexec_load": (246, 104), "kexec_file_load": (320, 294),
    "reboot": (169, 142), "swapon": (167, 224), "swapoff": (168, 225), "acct": (163, 89), "syslog": (103, 116),
    "modify_ldt": (154, None), "iopl": (172, None), "ioperm": (173, None), "uselib": (134, None),
}  # fmt: skip
_MAKE_SOCKETS = {"socket": (41, 198), "socketpair": (53, 199)}
_NEWEST = 466  # Later calls, and those of the x32 interface, answer as on an older kernel.
# No namespace holds some of the others, such as the one that reaches a virtual machine's host.
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # Its column above, and its AUDIT_ARCH.

# From linux/filter.h and linux/seccomp.h.
_LOAD, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x15, 0x25, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _ERROR, _KILL = 0x7FFF0000, 0x50000, 0x80000000


def _step(code: int, value: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_so, skip_if_not, value)


def _when(test: int, value: int, *then: bytes) -> list[bytes]:
    return [_step(test, value, 0, len(then)), *then]


@functools.cache
def program() -> bytes:
    if (machine := os.uname().machine) not in _MACHINES:
        raise SandboxError(f"there is no seccomp filter for {machine}")
    column, architecture = _MACHINES[machine]
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, architecture, 1), _step(_RETURN, _KILL)]
    steps += [_step(_LOAD, _NUMBER), *_when(_IF_ABOVE, _NEWEST, _step(_RETURN, _ERROR | errno.ENOSYS))]
    for number in filter(None, (numbers[column] for numbers in REFUSED.values())):
        steps += _when(_IF_EQUAL, number, _step(_RETURN, _ERROR | errno.EPERM))
    families = [step for family in _FAMILIES for step in _when(_IF_EQUAL, family, _step(_RETURN, _ALLOW))]
    check = _step(_LOAD, _FIRST_ARGUMENT), *families, _step(_RETURN, _ERROR | errno.EAFNOSUPPORT)
    for numbers in _MAKE_SOCKETS.values():
        steps += _when(_IF_EQUAL, numbers[column], *check)
    return b"".join([*steps, _step(_RETURN, _ALLOW)])
