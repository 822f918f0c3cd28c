"""Tasks' questions to people, which v2 calls HITL details."""

from __future__ import annotations

from typing import Any, cast

from django.db.models import Q
from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import User
from apps.airflow_api.base import Json, named
from apps.airflow_api.dags import describe_param
from apps.airflow_api.filters import compared, one_of, parse
from apps.airflow_api.instances import InstanceView
from apps.runs import inputs
from apps.runs.models import InputRequest
from dagyard.api import validated

_NO_ANSWER: Json = {"chosen_options": None, "params_input": {}, "responded_at": None, "responded_by_user": None}


class Answer(serializers.Serializer[Any]):
    chosen_options = serializers.ListField(child=serializers.CharField(trim_whitespace=False))
    params_input = serializers.DictField(default=dict)
    request_created_at = serializers.DateTimeField(allow_null=True, default=None)


def _answered(name: str, values: list[str]) -> Q:
    return Q(answer__isnull=not parse(serializers.BooleanField(), name, values[-1]))


class _Inputs(InstanceView):
    def describe_request(self, request: InputRequest) -> Json:
        question = inputs.question_of(request)
        params = {name: describe_param(each) for name, each in question.params.items()}
        return {
            **vars(question),
            **(request.answer or _NO_ANSWER),
            "params": params,
            "created_at": self.date(request.created_at),
            "response_received": request.answer is not None,
            "task_instance": self.describe(request.instance),
        }


class InputList(_Inputs):
    filters = {
        "response_received": _answered,
        "state": one_of("instance__state"),
        "task_id": one_of("instance__task_id"),
        "map_index": compared("instance__map_index", serializers.IntegerField),
    }
    orders = {"ti_id": "instance", "created_at": "created_at"}

    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        found = InputRequest.objects.filter(named(instance__run__dag__dag_id=dag_id, instance__run__run_id=run_id))
        return self.page("hitl_details", found.select_related("instance__run"), self.describe_request)


class InputDetail(_Inputs):
    def asked(self, **names: Any) -> InputRequest:
        instance = self.instance_at(**names)
        if not (found := InputRequest.objects.filter(instance=instance).first()):
            raise Http404(f"The task {instance} has asked nothing.")
        return found

    def get(self, request: Request, **names: Any) -> Response:
        return Response(self.describe_request(self.asked(**names)))

    def patch(self, request: Request, **names: Any) -> Response:
        body = validated(Answer, request)
        answer = inputs.request_answer(
            project=self.project,
            instance=self.asked(**names).instance,
            user=cast(User, request.user),
            chosen=body["chosen_options"],
            params=body["params_input"],
            asked_at=body["request_created_at"],
        )
        return Response(answer | {"responded_by": answer["responded_by_user"]})
