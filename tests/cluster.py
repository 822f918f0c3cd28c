"""Dagyard's roles apart, as on several machines. Use it only under `IN_ISOLATION`, since it changes the network.

This namespace has PostgreSQL, Redis, moto as S3, the web server and two schedulers. Each worker has a network
namespace and a data folder of its own. Every data folder is a small disk that can be filled.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import boto3
import psycopg
from pyroute2 import IPRoute

from dagyard.embedded import toolchain
from support import DAGYARD, PATIENCE, Server, command_line, descendants, migrated_database, until

IN_ISOLATION = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
HUB, S3 = "10.7.0.1", "10.7.0.2"
DATABASE = f"postgresql://dagyard@{HUB}:5432/postgres"
_JOIN = """
import sys, pyroute2
with pyroute2.IPRoute() as routes:
    (link,) = routes.link_lookup(ifname=f"of{sys.argv[1]}")
    for index in (1, link):
        routes.link("set", index=index, state="up")
    routes.addr("add", index=link, address=f"10.7.{sys.argv[1]}.2", prefixlen=24)
    routes.route("add", dst="default", gateway=f"10.7.{sys.argv[1]}.1")
"""


def listens(host, port):
    with suppress(OSError):
        return socket.create_connection((host, port), 1).close() is None


def disk(folder, megabytes):
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "none", folder], check=True)
    return folder


class Cluster(Server):
    def __init__(self, folder, workers=((), ()), **settings):
        urls = {
            "DATABASE_URL": DATABASE,
            "REDIS_URL": f"redis://:a%2Fword@{HUB}:6379/1",
            "STORAGE_URL": "s3://dagyard/in/here",
        }
        super().__init__(folder, command=[*AS_A_USER, *DAGYARD], SHARED=folder / "shared", **urls | settings)
        self.environment |= {
            "AWS_ENDPOINT_URL": f"http://{S3}:9000",
            "AWS_DEFAULT_REGION": "us-east-1",
            "NO_PROXY": "*",
        }
        self.environment |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "no_proxy": "*"}
        self.folder, self.options, self.processes, self.disks = folder, workers, {}, {}
        self.routes, self.programs = IPRoute(), toolchain.ensure().programs

    def spawn(self, name, *command):
        with self.log.open("a") as log:
            self.processes[name] = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)

    def start_postgres(self):
        options = "-h", HUB, "-k", "", "-c", "max_wal_size=96MB", "-c", "log_min_messages=panic", "-c", "io_method=sync"
        self.spawn("postgres", *AS_A_USER, self.programs / "postgres", "-D", self.disks["postgres"], *options)

    def start_redis(self):
        options = "--bind", HUB, "--save", "", "--requirepass", "a/word", "--logfile", os.devnull
        self.spawn("redis", self.programs / "redis-server", *options)

    def start_worker(self, number, *options):
        """Its namespace outlives it."""
        if (holder := f"machine {number}") not in self.processes:
            self.spawn(holder, "unshare", "--net", "sleep", "infinity")
            pid, ours, theirs = self.processes[holder].pid, f"to{number}", f"of{number}"
            until(lambda: command_line(pid).startswith("sleep"))
            self.routes.link("add", ifname=ours, kind="veth", peer={"ifname": theirs, "net_ns_pid": pid})
            self.routes.addr(
                "add", index=self.routes.link_lookup(ifname=ours)[0], address=f"10.7.{number}.1", prefixlen=24
            )
            self.routes.link("set", ifname=ours, state="up")
            inside = ["nsenter", f"--net=/proc/{pid}/ns/net", sys.executable, "-c", _JOIN, str(number)]
            subprocess.run(inside, check=True)
            self.disks[holder] = disk(self.folder / f"machine-{number}", 300)
        enter = "nsenter", f"--net=/proc/{self.processes[holder].pid}/ns/net"
        self.spawn(f"worker {number}", *enter, *self.command, "worker", "--data", self.disks[holder], *options)

    def __enter__(self):
        self.routes.link("set", index=1, state="up")
        for address in (HUB, S3):
            self.routes.addr("add", index=1, address=address, prefixlen=32)
        self.disks = {name: disk(self.folder / name, 700) for name in ("postgres", "shared", "data")}
        shutil.copytree(migrated_database(), self.disks["postgres"], dirs_exist_ok=True)
        with (self.disks["postgres"] / "pg_hba.conf").open("a") as rules:
            rules.write("host all all 10.7.0.0/16 trust\n")
        self.start_postgres()
        self.start_redis()
        moto = f"exec {sys.executable} -m moto.server -H {S3} -p 9000 >/dev/null 2>&1"
        self.spawn("s3", "sh", "-c", moto)
        self.spawn("web", *self.command, "web", "--data", self.data, "--port", str(self.port))
        for number, options in enumerate(self.options, 1):
            self.spawn(f"scheduler {number}", *self.command, "scheduler", "--data", self.data)
            self.start_worker(number, *options)
        until(lambda: listens(S3, 9000), "moto")
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
        boto3.client("s3", endpoint_url=f"http://{S3}:9000", **keys).create_bucket(Bucket="dagyard")
        until(self._is_whole, "every worker")
        return self

    def _is_whole(self):
        assert all(process.poll() is None for process in self.processes.values()), self.output
        return self.healthy() and len(self.workers()) == len(self.options)

    def __exit__(self, *_):
        self.close_shell()
        for is_ours in (True, False):
            ending = [each for name, each in self.processes.items() if name.startswith(("w", "sch")) == is_ours]
            for process in ending:
                process.send_signal(signal.SIGINT)
            for process in ending:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(PATIENCE if is_ours else 1)
                process.kill()

    def workers(self):
        return self.shell("from dagyard import health; print(*(each.name for each in health.workers()))").split()

    def sql(self, statement, *values):
        with psycopg.connect(DATABASE, autocommit=True) as link:
            return link.execute(statement, values or None).fetchall()

    def pids(self, words, of=""):
        family = (pid for name, each in self.processes.items() if of in name for pid in descendants(each.pid))
        return [pid for pid in family if words in command_line(pid)]

    def busiest(self):
        """The worker with the most tasks, each of which has a thread."""

        def threads(number):
            return sum(
                len(list(Path(f"/proc/{pid}/task").glob("*")))
                for pid in self.pids("dagyard worker", f"worker {number}")
            )

        return max((1, 2), key=threads)

    def cut_off(self, number, action="add"):
        """Its packets arrive, and no answer does."""
        self.routes.route(action, dst=f"10.7.{number}.2/32", type="blackhole")

    def revive_postgres(self):
        """As its operator's systemd would."""
        while not listens(HUB, 5432):
            if self.processes["postgres"].poll() is not None:
                self.start_postgres()
            time.sleep(0.2)
