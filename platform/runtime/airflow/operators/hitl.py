"""Tasks that wait for a person's answer."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any, NoReturn
from urllib.parse import urlencode

from airflow.exceptions import HITLRejectException, HITLTimeoutError, TaskAwaitingInput, TaskDeferralTimeout
from airflow.models.baseoperator import BaseOperator
from airflow.models.param import ParamsDict
from airflow.operators.branch import BranchMixIn
from airflow.utils.context import get_current_context
from airflow.utils.helpers import as_list
from airflow.utils.timezone import from_iso
from dagyard_core.wire import Question
from dagyard_runner import host

Answer = dict[str, Any]


def _question(asker: Any) -> Question:
    return Question(
        subject=str(asker.subject),
        options=[str(option) for option in asker.options],
        body=asker.body and str(asker.body),
        defaults=as_list(asker.defaults) or None,
        multiple=bool(asker.multiple),
        params={name: asker.params.get_param(name).describe() for name in asker.params},
        assigned_users=[{key: str(value) for key, value in user.items()} for user in as_list(asker.assigned_users)],
    )


def _wait(asker: Any, context: Any, method: str, kwargs: dict[str, Any], timeout: timedelta | None) -> NoReturn:
    print(f"Waiting for an answer at {context['ti'].answer_url}")
    for notifier in as_list(asker.notifiers):
        notifier(context)
    raise TaskAwaitingInput(question=_question(asker), method_name=method, kwargs=kwargs, timeout=timeout)


def _answer(asker: Any, event: str | None) -> Answer:
    """With no event, the time ran out."""
    if event is not None:
        answer: Answer = json.loads(event)
    elif asker.defaults:
        answer = host.ask("input_defaulted", chosen=as_list(asker.defaults), params=dict(asker.params))
    else:
        raise HITLTimeoutError("Nobody answered in time, and the question has no default.")
    if event is not None:
        checked = ParamsDict(asker.params)
        checked.update(answer["params_input"])
        checked.validate()
    return answer | {"responded_at": from_iso(answer["responded_at"])}


class HITLOperator(BaseOperator):
    template_fields: Collection[str] = ("subject", "body")

    def __init__(
        self,
        *,
        subject: str,
        options: list[str],
        body: str | None = None,
        defaults: str | list[str] | None = None,
        multiple: bool = False,
        notifiers: Any = None,
        assigned_users: Any = None,
        response_timeout: timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.subject, self.options, self.body, self.multiple = subject, options, body, multiple
        self.defaults, self.notifiers = as_list(defaults) or None, as_list(notifiers)
        self.assigned_users = as_list(assigned_users) or None
        self.params = ParamsDict(kwargs.get("params"))  # The DAG's are not part of the question.
        self.response_timeout = response_timeout
        if not response_timeout:  # Airflow 3.1 had only the one time-out.
            self.response_timeout, self.execution_timeout = self.execution_timeout, None
        _question(self)

    def unchecked_params(self) -> Collection[str]:
        return self.params

    def execute(self, context: Any) -> Any:
        _wait(self, context, "execute_complete", {}, self.response_timeout)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any], context: Any) -> Any:
        if next_method == "execute_complete" or isinstance(next_kwargs.get("error"), TaskDeferralTimeout):
            return self.execute_complete(context, _answer(self, next_kwargs.get("event")))
        return super().resume_execution(next_method, next_kwargs, context)

    def execute_complete(self, context: Any, event: Answer) -> Any:
        return event

    def generate_link_to_ui(
        self, *, task_instance: Any, base_url: str | None = None, options: Any = None, params_input: Any = None
    ) -> str:
        """`base_url` is that of some Airflow, and the question is not there."""
        query = urlencode({"_options": as_list(options), **(params_input or {})}, doseq=True)
        return str(task_instance.answer_url) + (query and f"&{query}")

    @staticmethod
    def generate_link_to_ui_from_context(*, context: Any, **options: Any) -> str:
        return str(context["task"].generate_link_to_ui(task_instance=context["ti"], **options))


class HITLEntryOperator(HITLOperator):
    OK = "OK"

    def __init__(self, **kwargs: Any) -> None:
        only_ok: dict[str, Any] = {} if "options" in kwargs else {"options": [self.OK], "defaults": self.OK}
        super().__init__(**only_ok | kwargs)


class ApprovalOperator(HITLOperator, BranchMixIn):
    APPROVE, REJECT = "Approve", "Reject"

    def __init__(
        self, *, ignore_downstream_trigger_rules: bool = False, fail_on_reject: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(options=[self.APPROVE, self.REJECT], multiple=False, **kwargs)
        self.ignore_downstream_trigger_rules, self.fail_on_reject = ignore_downstream_trigger_rules, fail_on_reject

    def execute_complete(self, context: Any, event: Answer) -> Any:
        if event["chosen_options"] == [self.REJECT]:
            if self.fail_on_reject:
                raise HITLRejectException("It was rejected.")
            self.skip_downstream(self, all_the_way=self.ignore_downstream_trigger_rules)
        return event


class HITLBranchOperator(HITLOperator, BranchMixIn):
    def __init__(self, *, options_mapping: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.options_mapping = dict(options_mapping or {})
        if unknown := self.options_mapping.keys() - set(self.options):
            raise ValueError(f"options_mapping names {', '.join(sorted(unknown))}, which is not among the options.")

    def execute_complete(self, context: Any, event: Answer) -> Any:
        return self.do_branch(context, [self.options_mapping.get(each, each) for each in event["chosen_options"]])


class _Request:
    """The arguments of `request_input`."""

    body = defaults = notifiers = assigned_users = None
    multiple = False

    def __init__(self, params: Any = None, **arguments: Any) -> None:
        if unknown := [name for name in arguments if name not in ("subject", "options", *vars(_Request))]:
            raise TypeError(f"request_input() has no argument {unknown[0]!r}.")
        vars(self).update(arguments, params=ParamsDict(params))


def request_input(
    *, subject: str, options: list[str], timeout: timedelta | None = None, key: str | None = None, **more: Any
) -> Answer:
    """Ends the task's process. Once answered, the function runs again from its start, and this call returns."""
    context, request = get_current_context(), _Request(subject=subject, options=options, **more)
    ti, key = context["ti"], subject if key is None else key
    for entry in ti.answers_to_replay:
        if entry[0] == key:
            ti.answers_to_replay.remove(entry)
            if not isinstance(entry[1], dict):
                entry[1] = _answer(request, entry[1])
            return dict(entry[1])
    _wait(request, context, TaskAwaitingInput.REPLAY, {"answers": ti.answers, "key": key}, timeout)
