from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow.partition_mappers.window import Window


class PartitionMapper:
    max_downstream_keys: int | None = None

    def __init__(self, *, max_downstream_keys: int | None = None) -> None:
        self.max_downstream_keys = max_downstream_keys

    def to_downstream(self, key: str) -> str | Iterable[str]:
        raise NotImplementedError(f"{type(self).__name__} has no to_downstream() method.")

    def decode_downstream(self, downstream_key: str) -> Any:
        return downstream_key

    def encode_upstream(self, decoded: Any) -> str:
        return str(decoded)

    def format(self, decoded: Any) -> str:
        return decoded.isoformat() if isinstance(decoded, datetime) else str(decoded)

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return None

    def keys_for(self, key: str) -> list[str]:
        mapped = self.to_downstream(key)
        keys = [mapped] if isinstance(mapped, str) else list(dict.fromkeys(mapped))
        if len(keys) > (self.max_downstream_keys or len(keys)):
            raise ValueError(f"{key!r} maps to {len(keys)} keys; max_downstream_keys is {self.max_downstream_keys}.")
        return keys

    def is_complete(self, downstream_key: str, arrived: Set[str]) -> bool:
        return bool(arrived)


class IdentityMapper(PartitionMapper):
    def to_downstream(self, key: str) -> str:
        return key


class FixedKeyMapper(PartitionMapper):
    def __init__(self, downstream_key: str, **options: Any) -> None:
        super().__init__(**options)
        self.downstream_key = downstream_key

    def to_downstream(self, key: str) -> str:
        return self.downstream_key


class AllowedKeyMapper(PartitionMapper):
    def __init__(self, allowed_keys: list[str], **options: Any) -> None:
        super().__init__(**options)
        self.allowed_keys = allowed_keys

    def to_downstream(self, key: str) -> str:
        if key not in self.allowed_keys:
            raise ValueError(f"{key!r} is not among the allowed keys.")
        return key


class ChainMapper(PartitionMapper):
    def __init__(self, *mappers: PartitionMapper, **options: Any) -> None:
        super().__init__(**options)
        self.mappers = mappers

    def to_downstream(self, key: str) -> list[str]:
        keys = [key]
        for mapper in self.mappers:
            keys = [mapped for each in keys for mapped in mapper.keys_for(each)]
        return keys

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return self.mappers[-1].to_partition_date(downstream_key)


class ProductMapper(PartitionMapper):
    """For a key of several parts, each with its own mapper."""

    def __init__(self, *mappers: PartitionMapper, delimiter: str = "|", **options: Any) -> None:
        super().__init__(**options)
        self.mappers, self.delimiter = mappers, delimiter

    def _parts(self, key: str) -> list[tuple[PartitionMapper, str]]:
        if len(parts := key.split(self.delimiter)) != len(self.mappers):
            raise ValueError(f"{key!r} has {len(parts)} parts, not {len(self.mappers)}.")
        return list(zip(self.mappers, parts, strict=True))

    def to_downstream(self, key: str) -> str:
        return self.delimiter.join(mapped for (mapped,) in (each.keys_for(part) for each, part in self._parts(key)))

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        dates = [date for each, part in self._parts(downstream_key) if (date := each.to_partition_date(part))]
        return dates[0] if len(dates) == 1 else None


class WaitForAll:
    def is_satisfied(self, matched: int, expected: int) -> bool:
        return matched == expected


WaitPolicy = WaitForAll


@dataclass
class MinimumCount(WaitForAll):
    """A negative number says how many may be missing."""

    n: int

    def is_satisfied(self, matched: int, expected: int) -> bool:
        return matched >= (self.n if self.n > 0 else expected + self.n)


class RollupMapper(PartitionMapper):
    """Many partitions into one, which waits for those of its window."""

    def __init__(
        self, *, upstream_mapper: PartitionMapper, window: Window, wait_policy: WaitForAll | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.upstream_mapper, self.window, self.wait_policy = upstream_mapper, window, wait_policy or WaitForAll()

    def to_downstream(self, key: str) -> str | Iterable[str]:
        return self.upstream_mapper.to_downstream(key)

    def to_upstream(self, downstream_key: str) -> frozenset[str]:
        members = self.window.to_upstream(self.upstream_mapper.decode_downstream(downstream_key))
        return frozenset(map(self.upstream_mapper.encode_upstream, members))

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return self.upstream_mapper.to_partition_date(downstream_key)

    def is_complete(self, downstream_key: str, arrived: Set[str]) -> bool:
        expected = self.to_upstream(downstream_key)
        return self.wait_policy.is_satisfied(len(expected & arrived), len(expected))
