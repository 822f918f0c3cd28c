from __future__ import annotations

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.request import Request

from apps.alerts import outbox, services
from apps.alerts.channels import KINDS
from apps.alerts.models import Channel, Delivery, Rule, SlaMiss
from apps.projects.access import ProjectAPIView
from apps.projects.models import Project
from dagyard.api import Json
from dagyard.errors import ConflictError
from dagyard.operations import Operation, Page, Shape, many, page, texts

_YEAR = 366 * 24 * 60


class ChannelBody(Shape):
    name = serializers.CharField(max_length=100)
    kind = serializers.ChoiceField(list(KINDS))
    target = serializers.CharField(max_length=10_000)
    url = serializers.CharField(required=False, max_length=2000)


class RuleBody(Shape):
    event = serializers.ChoiceField(Rule.Event.values)
    channels = serializers.ListField(child=serializers.CharField(), min_length=1, max_length=services.MOST_CHANNELS)
    dag_id, tag, asset = (serializers.CharField(required=False, allow_blank=True, max_length=1500) for _ in range(3))
    minutes = serializers.FloatField(required=False, allow_null=True, min_value=0.01, max_value=_YEAR)
    time_of_day = serializers.TimeField(required=False, input_formats=["%H:%M", "%H:%M:%S"])
    time_zone = serializers.CharField(required=False, max_length=100)
    weekdays_only = serializers.BooleanField(required=False)
    percent = serializers.IntegerField(required=False, min_value=1, max_value=100)
    group_minutes = serializers.FloatField(required=False, min_value=0, max_value=_YEAR)


class MuteBody(Shape):
    minutes = serializers.FloatField(min_value=0, max_value=_YEAR)


class MissesPage(Page):
    dag_id = serializers.CharField(default="", allow_blank=True)


class ChannelFacts(Shape):
    id = serializers.IntegerField()
    name, target = serializers.CharField(), serializers.CharField()
    kind = serializers.ChoiceField(list(KINDS))
    signing_secret = serializers.CharField(allow_null=True, help_text="Of a webhook.")


class RuleFacts(RuleBody):
    """It has only the optional fields that its event takes."""

    id = serializers.IntegerField()
    channels = texts()
    muted_until = serializers.DateTimeField(allow_null=True)

    def to_representation(self, instance: Json) -> Json:
        return {name: value for name, value in super().to_representation(instance).items() if name in instance}


class Attempt(Shape):
    at, result = serializers.DateTimeField(), serializers.CharField()


class Message(Shape):
    id, attempts = serializers.IntegerField(), Attempt(many=True)
    kind, recipient, title = (serializers.CharField() for _ in range(3))
    status = serializers.ChoiceField(Delivery.Status.values)
    queued_at = serializers.DateTimeField()


class Miss(Shape):
    dag_id = serializers.CharField(source="run.dag.dag_id")
    dag_run_id = serializers.CharField(source="run.run_id")
    logical_date = serializers.DateTimeField(source="run.logical_date", allow_null=True)
    task_id = serializers.SerializerMethodField(help_text="Null for a whole run's deadline.")
    due_at, noticed_at = serializers.DateTimeField(), serializers.DateTimeField()

    def get_task_id(self, miss: SlaMiss) -> str | None:
        return miss.task_id or None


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


class ChannelList(ProjectAPIView):
    @Operation("List the channels", reply=many("channels", ChannelFacts))
    def get(self, request: Request) -> Json:
        return {"channels": [describe_channel(self.project, each) for each in Channel.objects.order_by("pk")]}

    @Operation("Add a channel", body=ChannelBody, reply=ChannelFacts, status=201)
    def post(self, request: Request, body: Json) -> Json:
        """`url` is only for PagerDuty outside the US: that of its Events API."""
        return describe_channel(self.project, services.channel_create(project=self.project, **body))


class ChannelDetail(ProjectAPIView):
    @Operation("Delete a channel")
    def delete(self, request: Request, pk: int) -> None:
        services.channel_delete(project=self.project, channel=get_object_or_404(Channel, pk=pk))


class ChannelTest(ProjectAPIView):
    @Operation("Send a test message", reply=Message, status=202)
    def post(self, request: Request, pk: int) -> Delivery:
        return services.channel_test(project=self.project, channel=get_object_or_404(Channel, pk=pk))


class RuleList(ProjectAPIView):
    @Operation("List the rules", reply=many("rules", RuleFacts))
    def get(self, request: Request) -> Json:
        return {"rules": list(map(_rule, Rule.objects.prefetch_related("channels").order_by("pk")))}

    @Operation("Add a rule", body=RuleBody, reply=RuleFacts, status=201)
    def post(self, request: Request, body: Json) -> Json:
        return _rule(services.rule_save(project=self.project, **body))


class RuleDetail(ProjectAPIView):
    @Operation("Change a rule", body=RuleBody, reply=RuleFacts)
    def patch(self, request: Request, pk: int, body: Json) -> Json:
        return _rule(services.rule_save(project=self.project, rule=get_object_or_404(Rule, pk=pk), **body))

    @Operation("Delete a rule")
    def delete(self, request: Request, pk: int) -> None:
        services.rule_delete(project=self.project, rule=get_object_or_404(Rule, pk=pk))


class Muting(ProjectAPIView):
    @Operation("Mute a rule, or with 0 minutes unmute it", body=MuteBody, reply=RuleFacts)
    def post(self, request: Request, pk: int, body: Json) -> Json:
        rule = get_object_or_404(Rule, pk=pk)
        return _rule(services.rule_save(project=self.project, rule=rule, mute_minutes=body["minutes"]))


class DeliveryList(ProjectAPIView):
    @Operation("List messages, newest first", query=Page, reply=many("messages", Message, paged=True))
    def get(self, request: Request, query: Json) -> Json:
        return page("messages", Delivery.objects.defer("sealed").order_by("-pk"), query)


class Resending(ProjectAPIView):
    @Operation("Send again a message that is held or has failed", reply=Message, status=202)
    def post(self, request: Request, pk: int) -> Delivery:
        if not outbox.send_again(Delivery.objects.filter(pk=get_object_or_404(Delivery, pk=pk).pk)):
            raise ConflictError("Only a message that is held or has failed, and is not outdated, can be sent again.")
        return Delivery.objects.get(pk=pk)


class MissList(ProjectAPIView):
    @Operation("List missed SLAs, newest first", query=MissesPage, reply=many("sla_misses", Miss, paged=True))
    def get(self, request: Request, query: Json) -> Json:
        return page("sla_misses", services.misses_newest_first(query["dag_id"]), query)
