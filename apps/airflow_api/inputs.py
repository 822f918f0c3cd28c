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
from apps.airflow_api.filters import compared, inside, like, one_of, patterns, ranges, whether
from apps.airflow_api.instances import InstanceView
from apps.runs import inputs
from apps.runs.models import InputRequest
from dagyard.api import validated

_NO_ANSWER: Json = {"chosen_options": None, "params_input": {}, "responded_at": None, "responded_by_user": None}


class Answer(serializers.Serializer[Any]):
    chosen_options = serializers.ListField(child=serializers.CharField(trim_whitespace=False))
    params_input = serializers.DictField(default=dict)
    request_created_at = serializers.DateTimeField(allow_null=True, default=None)


_INSIDE = {
    "subject": inside("question", "subject"),
    "body": inside("question", "body"),
    "responded_at": inside("answer", "responded_at"),
    "responded_by_user_id": inside("answer", "responded_by_user", "id"),
    "responded_by_user_name": inside("answer", "responded_by_user", "name"),
}


class _Inputs(InstanceView):
    def asked(self, **names: Any) -> InputRequest:
        instance = self.instance_at(**names)
        if not (found := InputRequest.objects.filter(instance=instance).first()):
            raise Http404(f"The task {instance} has asked nothing.")
        return found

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
        "response_received": whether(lambda: Q(answer__isnull=False)),
        "state": one_of("instance__state"),
        "task_id": one_of("instance__task_id"),
        "map_index": compared("instance__map_index", serializers.IntegerField),
        **{name: one_of(name) for name in ("responded_by_user_id", "responded_by_user_name")},
        **{f"{name}_search": like(name) for name in ("subject", "body")},
        **patterns(dag_id="instance__run__dag__dag_id", task_id="instance__task_id"),
        **ranges(created_at="created_at"),
    }
    orders = {
        "ti_id": "instance",
        **{name: name for name in ("created_at", *_INSIDE)},
        **{name: f"instance__run__{name}" for name in ("run_id", "run_after")},
        **{f"task_instance_{name}": f"instance__{name}" for name in ("operator", "state")},
        "dag_id": "instance__run__dag__dag_id",
        "rendered_map_index": "instance__label",
    }

    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        found = InputRequest.objects.filter(named(instance__run__dag__dag_id=dag_id, instance__run__run_id=run_id))
        return self.page("hitl_details", found.alias(**_INSIDE).select_related("instance__run"), self.describe_request)


class InputOfTry(_Inputs):
    def get(self, request: Request, number: int, **names: Any) -> Response:
        instance = (asked := self.asked(**names)).instance
        # A try is recorded when it ends, which is after it has asked.
        ended = instance.tries.filter(ended_at__gte=asked.created_at).order_by("number").first()
        if number != (asker := ended.number if ended else instance.try_number):
            raise Http404(f"Only the last question of the task {instance} is kept, which is that of try {asker}.")
        return Response(self.describe_request(asked) | {"task_instance": self.describe_tries(instance)[number]})


class InputDetail(_Inputs):
    events = {"PATCH": "update_hitl_detail"}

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
