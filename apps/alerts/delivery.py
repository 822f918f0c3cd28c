"""One attempt to send a message, and what follows from how it went."""

from __future__ import annotations

import functools
import hashlib
import logging
import ssl
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.utils import timezone

from apps.alerts import mailing, outbox
from apps.alerts.channels import KINDS
from apps.alerts.mailing import SendError
from apps.alerts.messages import Alert, Mail
from apps.alerts.models import Delivery
from apps.environments.services import choices_of
from apps.projects.models import Project
from apps.projects.walls import egress_of
from dagyard import db
from dagyard.errors import InvalidError

log = logging.getLogger(__name__)

PATIENCE = timedelta(days=3)
_LONGEST_PAUSE = 600
_ATTEMPTS_KEPT = 100


@functools.lru_cache(maxsize=32)
def _trust(certificates: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if certificates:
        context.load_verify_locations(cadata=certificates)
    return context


def _check_quota(delivery: Delivery, project: Project) -> None:
    """Mail from code and mail from rules are counted apart, so that a flood of the first holds up no alert."""
    most, since = project.organization.quota("mails_a_day"), timezone.now() - timedelta(days=1)
    counted = Delivery._base_manager.filter(
        project__organization=project.organization_id, counted_at__gt=since, is_from_code=delivery.is_from_code
    )
    if oldest := counted.order_by("-counted_at").values_list("counted_at", flat=True)[most - 1 : most].first():
        raise SendError(
            f"The organization has sent its {most:,} mails for the day.", wait=(oldest - since).total_seconds()
        )


def _send(delivery: Delivery, project: Project, message: Mail | Alert) -> str | None:
    """None if it must be held."""
    name = hashlib.sha256(f"{settings.SECRET_KEY} delivery {delivery.pk}".encode()).hexdigest()[:32]
    if project.is_halted:
        raise SendError("Its project is suspended or is being deleted.", is_final=True)
    egress = egress_of(project)
    if isinstance(message, Alert):
        if not (channel := delivery.channel):
            raise SendError("Its channel has been deleted.", is_final=True)
        trust = _trust(choices_of(project).certificates)
        connection.close()
        return KINDS[channel.kind](channel.reveal(project.wrapped_key)).send(message, name, trust, egress)
    if not (server := mailing.server_for(project, message.conn_id)):
        return None
    if not server.is_a_tenants:
        _check_quota(delivery, project)
    trust = _trust(choices_of(project).certificates if server.is_a_tenants else "")
    connection.close()
    said = mailing.send(message, server, name, trust, egress)
    delivery.counted_at = None if server.is_a_tenants else timezone.now()
    return said


def attempt(delivery: Delivery, project: Project) -> None:
    message, began, delivery.due_at = outbox.message_of(delivery, project), timezone.now(), None
    fields = ["status", "attempts", "due_at", "counted_at"]
    try:
        said = _send(delivery, project, message)
        delivery.status = Delivery.Status.SENT if said else Delivery.Status.HELD
        if said and isinstance(message, Mail) and message.attachments:  # The history keeps only their names.
            delivery.sealed = outbox.seal(
                project, replace(message, attachments=[(name, b"") for name, _ in message.attachments])
            )
            fields.append("sealed")
    except db.PASSING_ERRORS:
        raise
    except Exception as error:
        if not isinstance(error, SendError | InvalidError):
            log.exception("Message %s of project %s could not be sent.", delivery.pk, project.pk)
        said, failure = str(error), error if isinstance(error, SendError) else SendError("", is_final=True)
        if failure.is_final or began - delivery.queued_at > PATIENCE:
            delivery.status = Delivery.Status.FAILED
        else:
            pause = max(failure.wait, min(2.0 ** min(len(delivery.attempts), 20), _LONGEST_PAUSE))
            delivery.due_at = timezone.now() + timedelta(seconds=pause)
        if failure.remaining and isinstance(message, Mail):
            delivery.sealed = outbox.seal(project, replace(message, remaining=list(failure.remaining)))
            fields.append("sealed")
    record = {"at": began.isoformat(), "result": (said or "Held, since there is no mail server.")[:1000]}
    delivery.attempts = [*delivery.attempts[: _ATTEMPTS_KEPT - 1], record]
    Delivery.objects.filter(pk=delivery.pk).update(
        is_leased=False, **{name: getattr(delivery, name) for name in fields}
    )
