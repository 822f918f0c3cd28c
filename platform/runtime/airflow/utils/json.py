from __future__ import annotations

import json
from datetime import date
from decimal import Decimal
from typing import Any

from airflow.serialization.tagged import decode, encode


class AirflowJsonEncoder(json.JSONEncoder):
    def default(self, o: Any) -> Any:
        if isinstance(o, date | Decimal):
            return o.isoformat() if isinstance(o, date) else float(o)
        return o.tolist() if hasattr(o, "tolist") else super().default(o)


WebEncoder = AirflowJsonEncoder


class XComEncoder(json.JSONEncoder):
    def encode(self, o: Any) -> str:
        return encode(o)


class XComDecoder(json.JSONDecoder):
    def decode(self, s: str, *_: Any) -> Any:
        return decode(s)
