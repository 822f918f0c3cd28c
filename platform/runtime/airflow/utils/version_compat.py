"""What the standard provider tells other code of Airflow's version. Ours has all that 3.4's has."""

from __future__ import annotations

from airflow.models.baseoperator import BaseOperator
from airflow.utils.types import NOTSET, ArgNotSet, is_arg_set

__all__ = ["NOTSET", "ArgNotSet", "BaseOperator", "is_arg_set"]

AIRFLOW_V_3_0_PLUS = AIRFLOW_V_3_1_PLUS = AIRFLOW_V_3_1_3_PLUS = True
AIRFLOW_V_3_2_PLUS = AIRFLOW_V_3_3_PLUS = AIRFLOW_V_3_4_PLUS = True
