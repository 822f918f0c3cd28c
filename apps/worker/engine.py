"""A worker's threads, and how they wake each other."""

from __future__ import annotations

import gc
import logging
import os
import resource
import socket
import time
from contextlib import suppress

from django.conf import settings

from apps.jobs.services import local_wakes
from apps.worker import sweeping
from apps.worker.alerting import Alerter
from apps.worker.clock import Clock
from apps.worker.dispatcher import Dispatcher
from apps.worker.jobs import JobRunner
from apps.worker.loop import OUTAGES, Loop
from apps.worker.meter import Meter
from apps.worker.sandboxes import Sandboxes
from dagyard import health, heap, tallies
from dagyard.celery import TICK_SECONDS, wake_all
from dagyard_core.admission import Queues
from dagyard_core.wire import GRACE_SECONDS

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, queues: Queues) -> None:
        self.sandboxes = Sandboxes()
        self.meter = Meter()
        self.dispatcher = Dispatcher(self.sandboxes, self.meter, queues)
        self.jobs = JobRunner(self.sandboxes)
        self.alerter = Alerter()
        self.clock = Clock(self.dispatcher, self.jobs)
        self.keeper = Loop("lease keeper", self._renew)
        self.is_in_a_hurry = False
        self._reporter, self._sweeper = Loop("reporter", self._report), Loop("sweeper", sweeping.Sweeper().step)
        self._has_heard_beat = False

    def start(self) -> None:
        local_wakes.update(
            {"dispatch": self.dispatcher.wake, "tick": self.clock.loop.wake, "check_leases": self.keeper.wake}
        )
        local_wakes["alert"] = self.alerter.wake
        # Each running task holds four descriptors, and the usual soft limit is 1,024.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
        gc.freeze()
        for loop in (
            self.dispatcher.loop,
            self.clock.loop,
            self.keeper,
            self.meter.loop,
            self._sweeper,
            self._reporter,
        ):
            loop.start()
        self.alerter.start()

    def hear_beat(self) -> None:
        self._has_heard_beat = True
        self._reporter.wake()

    def _report(self) -> float:
        """On each beat, or without one if beat or Redis is down. It makes up for any message that was lost."""
        self.clock.loop.wake()
        self.dispatcher.loop.wake()
        self.alerter.wake()
        self.sandboxes.tidy()
        heap.give_back()
        if self._has_heard_beat:
            self._has_heard_beat = False
            health.report_beat()
        if not self.clock.loop.is_failing:  # One that is cut off from the database is no worker.
            self.dispatcher.has_peers = health.report_worker(self._describe()) > 1
        return 1.25 * TICK_SECONDS

    def _describe(self) -> health.Worker:
        return health.Worker(
            name=f"{socket.gethostname()}-{os.getppid()}",
            queues=self.dispatcher.queues,
            slots=settings.WORKER_SLOTS,
            running=len(self.dispatcher),
            sandboxes=len(self.sandboxes),
            is_stopping=self.dispatcher.is_draining,
            no_network=settings.NO_NETWORK,
            tallies=tallies.snapshot(),
        )

    def drain(self) -> None:
        self.dispatcher.is_draining = self.jobs.is_draining = self.alerter.is_draining = True

    def stop(self) -> None:
        """Tasks that outlast the wait are stopped and recorded, which spares their runs the wait for a lease."""
        self.drain()
        self._reporter.wake()
        limit = time.monotonic() + settings.STOP_SECONDS
        if self.dispatcher:
            words = "Waiting up to %d s for %d running tasks. A second Ctrl-C or SIGTERM stops them now."
            log.warning(words, settings.STOP_SECONDS, len(self.dispatcher))
        while (self.dispatcher or self.jobs.working() or self.alerter) and time.monotonic() < limit:
            if self.is_in_a_hurry:
                break
            time.sleep(0.02)
        self.dispatcher.stop_tasks(GRACE_SECONDS + 2)
        with suppress(*OUTAGES):
            self.jobs.release()
            self.meter.flush()
            wake_all("tick")
        self.sandboxes.close()

    def _renew(self) -> float:
        began = time.monotonic()
        self.dispatcher.renew()
        self.jobs.renew()
        self.alerter.renew()
        return float(began + settings.LEASE_SECONDS / 5 - time.monotonic())
