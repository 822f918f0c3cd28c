"""A worker's threads, and how they wake each other."""

from __future__ import annotations

import gc
import resource
import time

from django.conf import settings

from apps.jobs.services import local_wakes
from apps.worker import clock
from apps.worker.alerting import Alerter
from apps.worker.dispatcher import Dispatcher
from apps.worker.jobs import JobRunner
from apps.worker.loop import Loop
from apps.worker.meter import Meter
from apps.worker.sandboxes import Sandboxes
from dagyard_core.wire import GRACE_SECONDS


class Engine:
    def __init__(self) -> None:
        self.sandboxes = Sandboxes()
        self.meter = Meter()
        self.dispatcher = Dispatcher(self.sandboxes, self.meter)
        self.jobs = JobRunner(self.sandboxes)
        self.alerter = Alerter()
        self.clock = Loop("clock", lambda: clock.tick(self.dispatcher, self.jobs))
        self.keeper = Loop("lease keeper", self._renew)

    def start(self) -> None:
        local_wakes.update(
            {"dispatch": self.dispatcher.loop.wake, "tick": self.clock.wake, "check_leases": self.keeper.wake}
        )
        local_wakes["alert"] = self.alerter.wake
        # Each running task holds four descriptors, and the usual soft limit is 1,024.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
        gc.freeze()
        for loop in (self.dispatcher.loop, self.clock, self.keeper, self.meter.loop):
            loop.start()
        self.alerter.start()

    def stop(self) -> None:
        """Running tasks are stopped and recorded now, which spares their runs the wait for a lease to expire."""
        self.dispatcher.drain(GRACE_SECONDS + 2)
        self.jobs.release()
        self.sandboxes.close()

    def _renew(self) -> float:
        began = time.monotonic()
        self.dispatcher.renew()
        self.jobs.renew()
        self.alerter.renew()
        return float(began + settings.LEASE_SECONDS / 5 - time.monotonic())
