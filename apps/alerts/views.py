from __future__ import annotations

from datetime import datetime
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from rest_framework.serializers import ValidationError

from apps.accounts.permissions import DEVELOP
from apps.accounts.standing import standing_of
from apps.alerts import mailing, outbox, services
from apps.alerts.api import ChannelBody, MuteBody, RuleBody, describe_channel
from apps.alerts.channels import KINDS
from apps.alerts.messages import Mail
from apps.alerts.models import Channel, Delivery, Rule
from apps.dags.models import Dag
from apps.projects.access import project_page, show
from apps.projects.models import Project
from dagyard.api import checked, sentences
from dagyard.errors import ForbiddenError, InvalidError
from dagyard.forms import posted_action


def _act(request: HttpRequest, project: Project) -> str:
    """Returns where to go next."""
    action, pk = posted_action(request)
    if action not in ("", "mute_rule", "send_held"):
        standing_of(request).require(DEVELOP)
    given: dict[str, Any] = {
        name: value
        for name, value in request.POST.dict().items()
        if value and name not in ("action", "csrfmiddlewaretoken")
    }
    match action:
        case "add_channel":
            services.channel_create(project=project, **checked(ChannelBody, given))
        case "test_channel":
            return project.url(
                "message", services.channel_test(project=project, channel=get_object_or_404(Channel, pk=pk)).pk
            )
        case "delete_channel":
            services.channel_delete(project=project, channel=get_object_or_404(Channel, pk=pk))
        case "add_rule":
            services.rule_save(
                project=project, **checked(RuleBody, given | {"channels": request.POST.getlist("channels")})
            )
        case "mute_rule":
            minutes = checked(MuteBody, {"minutes": given.get(f"mute_{pk}", 0)})["minutes"]
            services.rule_save(project=project, rule=get_object_or_404(Rule, pk=pk), mute_minutes=minutes)
        case "delete_rule":
            services.rule_delete(project=project, rule=get_object_or_404(Rule, pk=pk))
        case "send_held":
            outbox.send_again(Delivery.objects.filter(status=Delivery.Status.HELD))
        case "discard_held":
            Delivery.objects.filter(status=Delivery.Status.HELD).update(status=Delivery.Status.FAILED)
    return request.path


@project_page
def alerts_page(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        try:
            return redirect(_act(request, project))
        except ForbiddenError:
            raise
        except (InvalidError, ValidationError) as error:
            messages.error(request, sentences(getattr(error, "detail", error)))
    chosen = request.POST or request.GET
    event = chosen["event"] if chosen.get("event") in Rule.Event.values else Rule.Event.RUN_FAILED
    return show(
        request,
        "alerts/detail.html",
        "fields" if "event" in request.GET else "history",
        rules=Rule.objects.prefetch_related("channels").order_by("pk"),
        channels=[describe_channel(project, each) for each in Channel.objects.order_by("pk")],
        page=Paginator(Delivery.objects.defer("sealed").order_by("-pk"), 25).get_page(request.GET.get("page")),
        kinds=[(name, kind.label, kind.hint) for name, kind in KINDS.items()],
        events=Rule.Event,
        event=event,
        fields=services.FIELDS[str(event)][0],
        typed=chosen,
        dag_ids=Dag.objects.filter(is_active=True).order_by("dag_id").values_list("dag_id", flat=True)[:1000],
        has_mail_server=bool(mailing.server_for(project)),
    )


@project_page
def message_page(request: HttpRequest, project: Project, pk: int) -> HttpResponse:
    delivery = get_object_or_404(Delivery, pk=pk)
    if request.method == "POST":
        outbox.send_again(Delivery.objects.filter(pk=pk))
        return redirect(request.path)
    message = outbox.message_of(delivery, project)
    attempts = [(datetime.fromisoformat(each["at"]), each["result"]) for each in delivery.attempts]
    mail = message if isinstance(message, Mail) else message.as_mail([])
    return show(request, "alerts/message.html", "status", delivery=delivery, mail=mail, attempts=attempts)


@project_page
def misses_page(request: HttpRequest, project: Project) -> HttpResponse:
    misses = services.misses_newest_first(request.GET.get("dag_id", ""))
    return show(request, "alerts/misses.html", page=Paginator(misses, 100).get_page(request.GET.get("page")))
