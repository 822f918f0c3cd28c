from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from airflow.models.baseoperator import BaseOperator
from airflow.models.skipmixin import SkipMixin

Choice = str | Iterable[str] | None


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Any, branches_to_execute: Choice) -> Choice:
        chosen = list(branches_to_execute) if isinstance(branches_to_execute, Iterator) else branches_to_execute
        self.skip_all_except(context["ti"], chosen)
        return chosen


class BaseBranchOperator(BaseOperator, BranchMixIn):
    def choose_branch(self, context: Any) -> Choice:
        raise NotImplementedError(f"{type(self).__name__} has no choose_branch() method.")

    def execute(self, context: Any) -> Any:
        return self.do_branch(context, self.choose_branch(context))
