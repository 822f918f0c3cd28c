"""Putting messages in the outbox."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.alerts import mailing
from apps.alerts.channels import checked_addresses
from apps.alerts.messages import Alert, Mail
from apps.alerts.models import Channel, Delivery
from apps.jobs.services import wake
from apps.projects import keys
from apps.projects.models import Project
from dagyard.errors import TooLargeError
from dagyard_core import limits
from dagyard_core.masking import Masker


def seal(project: Project, message: Mail | Alert) -> str:
    return keys.unwrap(project.wrapped_key).encrypt(msgspec.json.encode(message)).decode()


def message_of(delivery: Delivery, project: Project) -> Mail | Alert:
    text = keys.unwrap(project.wrapped_key).decrypt(delivery.sealed)
    return msgspec.json.decode(text, type=Mail) if delivery.kind == "email" else msgspec.json.decode(text, type=Alert)


def _put(project: Project, message: Mail | Alert, title: str, **fields: Any) -> Delivery:
    wake("alert")
    title = " ".join(title.replace("\0", "").split())[:500]
    return Delivery.objects.create(
        project=project, sealed=seal(project, message), title=title, due_at=timezone.now(), **fields
    )


@transaction.atomic(savepoint=False)
def mail_put(project: Project, mail: Mail, channel: Channel | None = None) -> Delivery:
    recipient, lane = (
        ", ".join([*mail.to, *mail.cc, *mail.bcc]).replace("\0", ""),
        f"mail {project.pk} {bool(channel)} {mail.conn_id}",
    )
    return _put(
        project,
        mail,
        mail.subject,
        kind="email",
        lane=lane,
        recipient=recipient,
        channel=channel,
        is_from_code=not channel,
    )


def alert_put(project: Project, alert: Alert, channel: Channel) -> Delivery:
    if channel.kind == "email":
        return mail_put(project, alert.as_mail(channel.reveal(project.wrapped_key)["addresses"]), channel)
    lane = f"channel {channel.pk} {alert.incident if channel.kind == 'pagerduty' else ''}"
    title = f"Resolved: {alert.title}" if alert.is_resolution else alert.title
    return _put(project, alert, title, kind=channel.kind, lane=lane, recipient=channel.name, channel=channel)


def not_sent_notice(project: Project) -> str:
    page = settings.BASE_URL + project.url("alerts")
    return f"The mail was not sent, since there is no mail server. It is held at {page}"


def mail_from_code(project: Project, mail: Mail, masker: Masker) -> str:
    """Returns a line for the task's log."""
    checked_addresses([*mail.to, *mail.cc, *mail.bcc])
    if mail.sender:
        checked_addresses([mail.sender])
    size = len(mail.html) + sum(len(name) + len(part) for name, part in (*mail.attachments, *mail.headers.items()))
    if size > limits.MAIL_BYTES or len(mail.attachments) + len(mail.headers) > 200:
        raise TooLargeError(f"A mail may have {limits.MAIL_BYTES // limits.MB} MB, and 200 attachments and headers.")
    server = mailing.server_for(project, mail.conn_id)
    mailing.with_headers(mail.headers)
    headers = {name: masker.mask(value) for name, value in mail.headers.items()}
    mail_put(
        project,
        replace(
            mail, subject=masker.mask(mail.subject), html=masker.mask(mail.html), text="", headers=headers, remaining=[]
        ),
    )
    return f"The mail to {', '.join(mail.to)} is on its way." if server else not_sent_notice(project)


@transaction.atomic
def send_again(deliveries: QuerySet[Delivery]) -> int:
    """Those that are held or have failed."""
    wake("alert")
    ended = deliveries.filter(status__in=[Delivery.Status.HELD, Delivery.Status.FAILED])
    # A trigger that came after its own resolution would stay open.
    ended = ended.exclude(
        Q(kind="pagerduty") & Exists(Delivery.objects.filter(lane=OuterRef("lane"), pk__gt=OuterRef("pk")))
    )
    return ended.update(status=Delivery.Status.WAITING, due_at=timezone.now(), queued_at=timezone.now())
