"""The whole service's figures, for Prometheus. None names a tenant."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress

import redis
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from dagyard import db, health, tallies

_OF_THE_DATABASE = {
    "tasks_ready": ("Tasks that wait to start", "SELECT count(*) FROM runs_taskinstance WHERE state = 'scheduled'"),
    "tasks_deferred": ("Tasks that are deferred", "SELECT count(*) FROM runs_taskinstance WHERE state = 'deferred'"),
    "runs_active": ("Runs queued or running", "SELECT count(*) FROM runs_dagrun WHERE state IN ('queued', 'running')"),
    "outbox_waiting": ("Messages still to send", "SELECT count(*) FROM alerts_delivery WHERE due_at IS NOT NULL"),
    **{
        f"{name}_overdue_seconds": (
            f"How long the oldest {thing} has been due",
            f"SELECT greatest(0, date_part('epoch', now() - min({column}))) FROM {table}",
        )
        for name, thing, column, table in (
            ("schedule", "DAG to schedule", "check_at", "dags_dag"),
            ("outbox", "message", "due_at", "alerts_delivery"),
            ("job", "job", "due_at", "jobs_job WHERE lease IS NULL"),
        )
    },
}
_GAUGES = {"slots": "Tasks that it may run at once", "running": "Tasks that it runs", "sandboxes": "Its sandboxes"}
_COUNTERS = {
    "tries": ("Tries that it has ended", "outcome"),
    "sandbox_starts": ("Sandboxes that it has tried to start", "outcome"),
}
_HISTOGRAMS = {
    "schedule_lateness": "From a DAG's falling due to the creation of its run",
    "queue_wait": "From a task's being ready to its claim",
}


def _of_workers(workers: list[health.Worker]) -> Iterator[Metric]:
    yield GaugeMetricFamily("dagyard_workers", "Workers that have reported lately", len(workers))
    for name, words in _GAUGES.items():
        gauge = GaugeMetricFamily(f"dagyard_worker_{name}", words, labels=["worker"])
        for worker in workers:
            gauge.add_metric([worker.name], getattr(worker, name))
        yield gauge
    for name, (words, label) in _COUNTERS.items():
        counter = CounterMetricFamily(f"dagyard_{name}", words, labels=["worker", label])
        for worker in workers:
            for key, value in worker.tallies.items():
                if key.startswith(f"{name} "):
                    counter.add_metric([worker.name, key.partition(" ")[2]], value)
        yield counter
    for name, words in _HISTOGRAMS.items():
        histogram = HistogramMetricFamily(f"dagyard_{name}_seconds", words, labels=["worker"])
        for worker in workers:
            totals = itertools.accumulate(worker.tallies.get(f"{name} {bound}", 0) for bound in tallies.BOUNDS)
            buckets = list(zip(map(floatToGoString, tallies.BOUNDS), totals, strict=True))
            histogram.add_metric([worker.name], buckets, worker.tallies.get(f"{name} sum", 0))
        yield histogram


class _Service(Collector):
    def collect(self) -> Iterator[Metric]:
        is_up = {"postgresql": False, "redis": False, "scheduler": False}
        with suppress(*db.PASSING_ERRORS):
            for name, (words, statement) in _OF_THE_DATABASE.items():
                yield GaugeMetricFamily(f"dagyard_{name}", words, db.query(statement)[0][0])
            is_up["postgresql"] = True
        with suppress(redis.RedisError):
            yield from _of_workers(health.workers())
            is_up |= {"redis": True, "scheduler": bool(health.last_tick())}
        up = GaugeMetricFamily("dagyard_up", "Whether a part answers", labels=["part"])
        for part, value in is_up.items():
            up.add_metric([part], value)
        yield up


def exposition() -> bytes:
    return generate_latest(_Service())
