"""The thread that turns what has happened, or is overdue, into messages, and starts a thread to send each."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from apps.alerts import delivery, incidents, misses, outbox, reacting, timed_rules
from apps.alerts.models import Deadline, Delivery, Incident, Occurrence, Rule
from apps.projects.models import Project
from apps.worker.crowding import at_least
from apps.worker.loop import Loop
from dagyard import db

log = logging.getLogger(__name__)

_IN_A_TURN = 20  # Of each kind, so that a project with thousands holds up no other.
_SENDING, _SENDING_IN_A_PROJECT, _SENDING_IN_A_LANE = 256, 32, 4


@contextmanager
def _alone(row: Model) -> Iterator[None]:
    """One that fails would fail again, so it is passed over."""
    try:
        with transaction.atomic():
            yield
    except db.PASSING_ERRORS:
        raise
    except Exception:
        log.exception("%r could not be turned into an alert.", row)


@transaction.atomic
def _take_turn(project: Project) -> bool:
    """False if another worker has the project's turn."""
    if not db.query(_TURN, project=project.pk)[0].is_ours:
        return False
    now = timezone.now()
    for occurrence in Occurrence.objects.order_by("pk")[:_IN_A_TURN]:
        with _alone(occurrence):
            reacting.react(project, occurrence)
        occurrence.delete()
    for deadline in (
        Deadline.objects.filter(due_at__lte=now)
        .select_related("run__dag")
        .order_by("is_for_summary", "due_at")[:_IN_A_TURN]
    ):
        again = None
        with _alone(deadline):
            again = misses.look_at(project, deadline, now)
        Deadline.objects.filter(pk=deadline.pk).update(due_at=again)
    for rule in Rule.objects.filter(check_at__lte=now).order_by("check_at")[:_IN_A_TURN]:
        again = now + timedelta(minutes=1)
        with _alone(rule):
            again = timed_rules.CHECKS[rule.event](project, rule, now)
        Rule.objects.filter(pk=rule.pk, check_at=rule.check_at).update(check_at=again)
    for incident in Incident.objects.filter(due_at__lte=now).select_related("rule")[:_IN_A_TURN]:
        with _alone(incident):
            incidents.tell_repeats(project, incident)
        Incident.objects.filter(pk=incident.pk).update(due_at=None)
    return True


class Alerter:
    def __init__(self) -> None:
        self.loop, self.postman = Loop("alerter", self._step), Loop("postman", self._post)
        self._sending: dict[int, Any] = {}
        self._may_be_held, self.is_draining = bool(settings.MAIL_SERVER), False

    def __len__(self) -> int:
        return len(self._sending)

    def start(self) -> None:
        self.loop.start()
        self.postman.start()

    def _release_held(self) -> None:
        since = timezone.now() - delivery.PATIENCE
        with scopes_disabled():
            outbox.send_again(Delivery.objects.filter(status=Delivery.Status.HELD, queued_at__gt=since))
        self._may_be_held = False

    def wake(self) -> None:
        self.loop.wake()
        self.postman.wake()

    def renew(self) -> None:
        if pks := list(self._sending):
            db.query(_RENEW, pks=pks, seconds=settings.LEASE_SECONDS)

    def _step(self) -> float | None:
        try:
            (due,), worked = db.query(_DUE), False
            for project in Project.objects.select_related("organization").filter(pk__in=due.projects):
                with scope(project=project):
                    worked |= _take_turn(project)
            return 0 if worked else 0.1 if due.projects else due.seconds
        finally:
            connection.close()

    def _post(self) -> float | None:
        try:
            if self._may_be_held:
                self._release_held()
            while len(sending := list(self._sending.values())) < _SENDING and not self.is_draining:
                lanes = at_least(_SENDING_IN_A_LANE, (each.lane for each in sending))
                projects = at_least(_SENDING_IN_A_PROJECT, (each.project_id for each in sending))
                (found,) = db.query(
                    _CLAIM, lanes=lanes, projects=projects, ours=list(self._sending), seconds=settings.LEASE_SECONDS
                )
                if not found.id:
                    return float(found.seconds) if found.seconds else None
                self._sending[found.id] = found
                threading.Thread(target=self._send, args=[found], name=f"message {found.id}", daemon=True).start()
            return None
        finally:
            connection.close()

    def _send(self, claimed: Any) -> None:
        try:
            with scope(project=claimed.project_id):
                if (
                    row := Delivery.objects.select_related("channel", "project__organization")
                    .filter(pk=claimed.id)
                    .first()
                ):
                    delivery.attempt(row, row.project)
        except Exception as error:
            words = "The attempt to send message %s was not recorded, and will be made again."
            log.warning(words, claimed.id, exc_info=not isinstance(error, db.PASSING_ERRORS))
        finally:
            del self._sending[claimed.id]
            connection.close()
            self.postman.wake()


_TURN = "SELECT pg_try_advisory_xact_lock(hashtextextended('alerts', %(project)s)) AS is_ours"

_DUE = """
SELECT ARRAY(
    SELECT project_id FROM alerts_occurrence
    UNION SELECT project_id FROM alerts_deadline WHERE due_at <= now()
    UNION SELECT project_id FROM alerts_rule WHERE check_at <= now()
    UNION SELECT project_id FROM alerts_incident WHERE due_at <= now()
) AS projects, date_part('epoch', least(
    (SELECT min(due_at) FROM alerts_deadline), (SELECT min(check_at) FROM alerts_rule),
    (SELECT min(due_at) FROM alerts_incident)
) - now()) AS seconds
"""

# A channel's messages go one at a time, and pass one that waits to be tried again. PagerDuty's do not, or it could get
# a resolution before its trigger. Mail needs no order.
_CLAIM = """
WITH claimed AS (
    UPDATE alerts_delivery SET due_at = now() + make_interval(secs => %(seconds)s), is_leased = true WHERE id = (
        SELECT id FROM alerts_delivery one
        WHERE due_at <= now() AND id <> ALL(%(ours)s::bigint[]) AND lane <> ALL(%(lanes)s::text[])
            AND project_id <> ALL(%(projects)s::bigint[]) AND (kind = 'email' OR NOT EXISTS (
                SELECT FROM alerts_delivery WHERE lane = one.lane AND id < one.id AND due_at IS NOT NULL
                    AND (is_leased OR due_at <= now() OR kind = 'pagerduty')
            ))
        ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
    ) RETURNING id, project_id, lane
)
SELECT claimed.*, date_part('epoch', (SELECT min(due_at) FROM alerts_delivery WHERE due_at > now()) - now()) AS seconds
FROM (SELECT) AS always LEFT JOIN claimed ON true
"""

_RENEW = """
UPDATE alerts_delivery SET due_at = now() + make_interval(secs => %(seconds)s)
WHERE id = ANY(ARRAY(
    SELECT id FROM alerts_delivery WHERE id = ANY(%(pks)s::bigint[]) AND is_leased FOR UPDATE SKIP LOCKED
))
"""
