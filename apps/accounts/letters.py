"""Mail about an account. Someone is waiting for it, so it skips the outbox."""

from __future__ import annotations

import logging
import ssl
from uuid import uuid4

from django.conf import settings
from django.utils.html import linebreaks, urlize

from apps.alerts import mailing
from apps.alerts.messages import Mail
from dagyard.errors import InvalidError

log = logging.getLogger(__name__)


def send(address: str, subject: str, text: str) -> None:
    if not settings.MAIL_SERVER:
        raise InvalidError("This server sends no mail. Whoever runs it can make you a link that signs you in.")
    mail = Mail([address], subject, linebreaks(urlize(text, autoescape=True)), text)
    try:
        mailing.send(mail, settings.MAIL_SERVER, uuid4().hex, ssl.create_default_context(), None)
    except mailing.SendError as error:
        log.warning("Mail about an account could not be sent: %s", error)
        raise InvalidError("The mail could not be sent. Check the address, or try again later.") from None
