from __future__ import annotations

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.alerts import outbox, services
from apps.alerts.channels import KINDS
from apps.alerts.models import Channel, Delivery, Rule, SlaMiss
from apps.projects.access import ProjectAPIView
from apps.projects.models import Project
from dagyard.api import checked, validated
from dagyard.errors import ConflictError

Json = dict[str, Any]
_YEAR = 366 * 24 * 60


class ChannelBody(serializers.Serializer[Any]):
    name = serializers.CharField(max_length=100)
    kind = serializers.ChoiceField(list(KINDS))
    target = serializers.CharField(max_length=10_000)
    url = serializers.CharField(required=False, max_length=2000)


class RuleBody(serializers.Serializer[Any]):
    event = serializers.ChoiceField(Rule.Event.values)
    channels = serializers.ListField(child=serializers.CharField(), min_length=1, max_length=services.MOST_CHANNELS)
    dag_id, tag, asset = (serializers.CharField(required=False, allow_blank=True, max_length=1500) for _ in range(3))
    minutes = serializers.FloatField(required=False, allow_null=True, min_value=0.01, max_value=_YEAR)
    time_of_day = serializers.TimeField(required=False, input_formats=["%H:%M", "%H:%M:%S"])
    time_zone = serializers.CharField(required=False, max_length=100)
    weekdays_only = serializers.BooleanField(required=False)
    percent = serializers.IntegerField(required=False, min_value=1, max_value=100)
    group_minutes = serializers.FloatField(required=False, min_value=0, max_value=_YEAR)


class MuteBody(serializers.Serializer[Any]):
    minutes = serializers.FloatField(min_value=0, max_value=_YEAR)


class _Page(serializers.Serializer[Any]):
    limit = serializers.IntegerField(default=100, min_value=1, max_value=100)
    offset = serializers.IntegerField(default=0, min_value=0, max_value=10**9)


class _MissesPage(_Page):
    dag_id = serializers.CharField(default="")


def describe_channel(project: Project, channel: Channel) -> Json:
    config = channel.reveal(project.wrapped_key)
    return {
        "id": channel.pk,
        "name": channel.name,
        "kind": channel.kind,
        "target": KINDS[channel.kind](config).shown,
        "signing_secret": config.get("secret"),
    }


def _rule(rule: Rule) -> Json:
    names = ("id", "event", *services.FIELDS[rule.event][0], "group_minutes")
    channels = sorted(channel.name for channel in rule.channels.all())
    return {name: getattr(rule, name) for name in names} | {
        "channels": channels,
        "muted_until": rule.muted_until if rule.is_muted else None,
    }


def _delivery(delivery: Delivery) -> Json:
    return {
        name: getattr(delivery, name)
        for name in ("id", "kind", "recipient", "title", "status", "attempts", "queued_at")
    }


def _miss(miss: SlaMiss) -> Json:
    place = {"dag_id": miss.run.dag.dag_id, "dag_run_id": miss.run.run_id, "logical_date": miss.run.logical_date}
    return place | {"task_id": miss.task_id or None, "due_at": miss.due_at, "noticed_at": miss.noticed_at}


def _page(name: str, rows: QuerySet[Any], describe: Callable[[Any], Json], limit: int, offset: int) -> Response:
    return Response({name: list(map(describe, rows[offset : offset + limit])), "total_entries": rows.count()})


class ChannelList(ProjectAPIView):
    def get(self, request: Request) -> Response:
        return Response({"channels": [describe_channel(self.project, each) for each in Channel.objects.order_by("pk")]})

    def post(self, request: Request) -> Response:
        return Response(
            describe_channel(
                self.project, services.channel_create(project=self.project, **validated(ChannelBody, request))
            ),
            201,
        )


class ChannelDetail(ProjectAPIView):
    def delete(self, request: Request, pk: int) -> Response:
        services.channel_delete(project=self.project, channel=get_object_or_404(Channel, pk=pk))
        return Response(status=204)


class ChannelTest(ProjectAPIView):
    def post(self, request: Request, pk: int) -> Response:
        return Response(
            _delivery(services.channel_test(project=self.project, channel=get_object_or_404(Channel, pk=pk))), 202
        )


class RuleList(ProjectAPIView):
    def get(self, request: Request) -> Response:
        return Response({"rules": list(map(_rule, Rule.objects.prefetch_related("channels").order_by("pk")))})

    def post(self, request: Request) -> Response:
        return Response(_rule(services.rule_save(project=self.project, **validated(RuleBody, request))), 201)


class RuleDetail(ProjectAPIView):
    def patch(self, request: Request, pk: int) -> Response:
        changes = validated(RuleBody, request, partial=True)
        return Response(_rule(services.rule_save(project=self.project, rule=get_object_or_404(Rule, pk=pk), **changes)))

    def delete(self, request: Request, pk: int) -> Response:
        services.rule_delete(project=self.project, rule=get_object_or_404(Rule, pk=pk))
        return Response(status=204)


class Muting(ProjectAPIView):
    def post(self, request: Request, pk: int) -> Response:
        rule, minutes = get_object_or_404(Rule, pk=pk), validated(MuteBody, request)["minutes"]
        return Response(_rule(services.rule_save(project=self.project, rule=rule, mute_minutes=minutes)))


class DeliveryList(ProjectAPIView):
    def get(self, request: Request) -> Response:
        return _page(
            "messages",
            Delivery.objects.defer("sealed").order_by("-pk"),
            _delivery,
            **checked(_Page, request.query_params.dict()),
        )


class Resending(ProjectAPIView):
    def post(self, request: Request, pk: int) -> Response:
        if not outbox.send_again(Delivery.objects.filter(pk=get_object_or_404(Delivery, pk=pk).pk)):
            raise ConflictError("Only a message that is held or has failed, and is not outdated, can be sent again.")
        return Response(_delivery(Delivery.objects.get(pk=pk)), 202)


class MissList(ProjectAPIView):
    def get(self, request: Request) -> Response:
        query = checked(_MissesPage, request.query_params.dict())
        return _page("sla_misses", services.misses_newest_first(query.pop("dag_id")), _miss, **query)
