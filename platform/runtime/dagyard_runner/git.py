"""Fetches a branch's newest commit with its submodules, and packs its files as a tar. No file is checked out."""

from __future__ import annotations

import os
import re
import resource
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dagyard_core import wire
from dagyard_core.git_address import GitAddress
from dagyard_core.limits import MB
from dagyard_runner import chore
from dagyard_runner.text import printable

_CACHE = Path("/data/repository")
_SOUND = _CACHE / "dagyard-sound"  # Absent if the last fetch was cut short, and may have left locks.
_KEY, _HOSTS = Path("/dev/shm/key"), Path("/dev/shm/known_hosts")
_MOST_PACKS = 50
_MOST_SUBMODULES = 100
_CAUSES = {
    r"HOST IDENTIFICATION HAS CHANGED|Host key verification failed": "The host's key is not the one that is pinned.",
    r"Permission denied \(": "The host refused the deploy key. Add it to the repository, with read access.",
    r"Authentication failed|could not read (Username|Password)|error: 40[13]": "The token is wrong, or is missing.",
    r"Could not resolve host": "The host's name is not known.",
    r"(to|not|ssh:) connect|(Recv|Send) failure|Empty reply|Connection (closed|reset)|timed out|too slow": (
        "The host cannot be reached."
    ),
    r"not found|does not appear to be a git": "There is no such repository, or the credential may not read it.",
}


class FetchError(Exception):
    pass


class MissingBranchError(FetchError):
    pass


def _git(*arguments: str, stdout: Any = subprocess.PIPE) -> str:
    done = subprocess.run(["git", *arguments], stdout=stdout, stderr=subprocess.PIPE, cwd=_CACHE)
    if done.returncode:
        raise FetchError(done.stderr.decode(errors="replace") or f"git {arguments[0]} ended with {done.returncode}.")
    return os.fsdecode(done.stdout or b"").removesuffix("\n")


def _prepare(address: GitAddress, user: str, token: str, private_key: str, known_hosts: str, most_bytes: int) -> None:
    os.umask(0o077)
    _KEY.write_text(private_key)
    _HOSTS.write_text(known_hosts)
    ssh = f"IdentityFile={_KEY} UserKnownHostsFile={_HOSTS} IdentitiesOnly=yes BatchMode=yes UpdateHostKeys=no"
    ssh += f" ConnectTimeout=15 ServerAliveInterval=10 StrictHostKeyChecking={'yes' if known_hosts else 'accept-new'}"
    config = {
        "fetch.unpackLimit": "1",
        "maintenance.auto": "false",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": "30",
    }
    if token and not address.is_ssh:  # For this host alone, wherever it redirects and whatever a submodule names.
        helper = '!f() { printf "username=%s\\npassword=%s\\n" "$GIT_USER" "$GIT_TOKEN"; }; f'
        config[f"credential.{address.origin}.helper"] = helper
    for place, (name, value) in enumerate(config.items()):
        os.environ.update({f"GIT_CONFIG_KEY_{place}": name, f"GIT_CONFIG_VALUE_{place}": value})
    os.environ.update(
        GIT_CONFIG_COUNT=str(len(config)),
        GIT_ALLOW_PROTOCOL="https:ssh" + ":http" * (address.scheme == "http"),
        GIT_SSH_COMMAND="ssh -F none -o LogLevel=ERROR -o " + " -o ".join(ssh.split()),
        GIT_TERMINAL_PROMPT="0",
        GIT_INDEX_FILE="/dev/shm/index",
        GIT_LITERAL_PATHSPECS="1",
        GIT_USER=user or "x-access-token",
        GIT_TOKEN=token,
    )
    packs = list(_CACHE.glob("objects/pack/*.pack"))
    if not _SOUND.exists() or len(packs) > _MOST_PACKS or sum(pack.stat().st_size for pack in packs) > most_bytes:
        shutil.rmtree(_CACHE, ignore_errors=True)
        (_CACHE / "info").mkdir(parents=True)
        _git("init", "--quiet", "--bare", "--template=")
        (_CACHE / "info/attributes").write_text("* -export-ignore -export-subst\n")  # As a clone would have them.
    _SOUND.unlink(missing_ok=True)


class _Snapshot:
    def __init__(self, most_bytes: int, most_files: int) -> None:
        self._most_bytes, self._most_files = most_bytes, most_files
        self._bytes = self._files = self._submodules = 0
        self.attributes: list[str] = []
        self._too_large = f"The repository is larger than {most_bytes // MB} MB."

    def fetch(self, address: GitAddress, wanted: str, name: str, depth: int = 1) -> None:
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (self._most_bytes, unlimited[1]))
        try:
            _git(
                "fetch",
                "--quiet",
                f"--depth={depth}",
                "--no-tags",
                "--no-recurse-submodules",
                "--",
                str(address),
                f"+{wanted}:{name}",
            )
        except FetchError as error:
            if any(
                pack.stat().st_size >= self._most_bytes for pack in _CACHE.glob("objects/pack/tmp_*")
            ) or "signal 25" in str(error):
                raise FetchError(self._too_large) from None
            if "unadvertised object" in str(error):  # An old server gives a submodule's commit only with its branch.
                return self.fetch(address, "refs/heads/*", f"{name}-branches/*", 2**31 - 1)
            if "couldn't find remote ref" in str(error):
                branch = wanted.removeprefix("refs/heads/")
                raise MissingBranchError(
                    "The repository is empty." if wanted == "HEAD" else f"The repository has no branch {branch}."
                ) from None
            cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, str(error))), "The fetch failed.")
            lines = [line for line in str(error).splitlines() if line.strip("@ ")]
            raise FetchError(f"{cause} Git said: {' '.join(lines)[:500]}") from None
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        return None

    def submodules(self, address: GitAddress, commit: str, folder: str) -> Iterator[tuple[str, str]]:
        """Fetches each one under the folder, and yields its path and commit. It also counts all files."""
        for entry in filter(None, _git("ls-tree", "-rlz", commit, "--", folder or ".").split("\0")):
            facts, _, path = entry.partition("\t")
            _, kind, name, size = facts.split()
            self._files, self._bytes = self._files + 1, self._bytes + (int(size) if kind == "blob" else 0)
            if self._bytes > self._most_bytes:
                raise FetchError(self._too_large)
            if self._files > self._most_files or self._submodules > _MOST_SUBMODULES:
                raise FetchError(
                    f"The repository has over {self._most_files:,} files, or {_MOST_SUBMODULES} submodules."
                )
            if kind == "blob" and path.endswith(".gitattributes"):
                self.attributes.append(name)
            if kind == "commit" and (url := _submodule_urls(commit).get(path)):
                self._submodules += 1
                try:
                    self.fetch(inner := address.of_submodule(url), name, f"refs/dagyard/{self._submodules}")
                except (FetchError, ValueError) as error:
                    raise FetchError(f"The submodule {path} cannot be fetched: {error}") from None
                yield path, name
                yield from ((f"{path}/{below}", each) for below, each in self.submodules(inner, name, ""))


def _submodule_urls(commit: str) -> dict[str, str]:
    """By path. Git too leaves empty a submodule that has none, or is not to be updated."""
    if not _git("ls-tree", commit, ".gitmodules"):
        return {}
    listed = _git("config", "--no-includes", "--blob", f"{commit}:.gitmodules", "--list", "-z").split("\0")
    values = dict(entry.partition("\n")[::2] for entry in listed)
    return {
        path.rstrip("/"): values.get(f"{key[:-5]}.url", "")
        for key, path in values.items()
        if key.endswith(".path") and values.get(f"{key[:-5]}.update") != "none"
    }


def _pack(
    output: int, snapshot: _Snapshot, address: GitAddress, branch: str, folder: str, known_tree: str
) -> wire.Fetched:
    snapshot.fetch(address, f"refs/heads/{branch}" if branch else "HEAD", head := "refs/dagyard/head")
    sha, author, subject = _git("log", "-1", "--format=%H%n%an%n%s.", head).split("\n", 2)
    commit = wire.Commit(sha, printable(author, 200), printable(subject[:-1], 200))
    found = _git("ls-tree", sha, "--", folder).split() if folder else ["", "tree", _git("rev-parse", f"{sha}^{{tree}}")]
    if found[1:2] != ["tree"]:
        raise FetchError(f"The commit {sha[:8]} has no folder {folder}.")
    if (tree := found[2]) == known_tree:
        return wire.Fetched(commit, tree)
    whole = sha
    if submodules := list(snapshot.submodules(address, sha, folder)):
        _git("read-tree", sha)
        for path, name in submodules:
            _git("--git-dir=.", "--work-tree=.", "update-index", "--force-remove", "--", path)
            _git("read-tree", "-i", f"--prefix={path}/", name)
        whole = _git("write-tree")
    _git("archive", "--format=tar", whole, "--", *filter(None, [folder]), stdout=output)
    attributes = snapshot.attributes[:100] + _git("ls-tree", "--object-only", sha, ".gitattributes").split()
    uses_lfs = any("filter=lfs" in _git("cat-file", "blob", name) for name in attributes)
    return wire.Fetched(commit, tree, ("Files in Git LFS were not fetched. Only their pointers are here.",) * uses_lfs)


def fetch(
    output: int,
    *,
    url: str,
    branch: str,
    folder: str,
    known_tree: str,
    most_bytes: int,
    most_files: int,
    **credentials: str,
) -> wire.Fetched:
    address = GitAddress.parse(url)
    try:
        _prepare(address, most_bytes=most_bytes, **credentials)
        fetched = _pack(output, _Snapshot(most_bytes, most_files), address, branch, folder, known_tree)
        _SOUND.touch()
    except FetchError as error:
        shutil.rmtree(_CACHE, ignore_errors=True)
        fetched = wire.Fetched(
            failure=printable(str(error), 1000), branch_is_missing=isinstance(error, MissingBranchError)
        )
    return replace(fetched, known_hosts=_HOSTS.read_text())


if __name__ == "__main__":
    chore.serve(fetch)
