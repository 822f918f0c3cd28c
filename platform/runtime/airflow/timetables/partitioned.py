"""Timetables whose runs are each of one partition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from airflow.partition_mappers.base import IdentityMapper, PartitionMapper
from airflow.timetables.builtin import AssetTriggeredTimetable, CronTriggerTimetable, NullTimetable
from dagyard_core import wire


class CronPartitionTimetable(CronTriggerTimetable):
    def __init__(
        self, cron: str, *, run_offset: int | None = None, key_format: str = "%Y-%m-%dT%H:%M:%S", **options: Any
    ) -> None:
        super().__init__(cron, **options)
        self.spec = replace(self.spec, key_format=key_format, run_offset=run_offset or 0)


class PartitionedAtRuntime(NullTimetable):
    """Its tasks name the partitions that they update."""


class PartitionedAssetTimetable(AssetTriggeredTimetable):
    assets_role = "partitions"

    def __init__(
        self,
        assets: Any,
        *,
        partition_mapper_config: Mapping[Any, PartitionMapper] | None = None,
        default_partition_mapper: PartitionMapper | None = None,
    ) -> None:
        super().__init__(assets)
        self._mappers = {asset.key: mapper for asset, mapper in (partition_mapper_config or {}).items()}
        self._default = default_partition_mapper or IdentityMapper()

    def _mapper(self, key: str) -> PartitionMapper:
        return self._mappers.get(key, self._default)

    def map_partitions(self, events: list[tuple[str, str | None]]) -> wire.PartitionsMapped:
        """An event is a key of the condition, and a partition."""
        keys: list[list[str]] = []
        errors = []
        for asset, partition in events:
            try:
                keys += wire.PartitionsMapped([self._mapper(asset).keys_for(partition) if partition else []], []).keys
            except Exception as error:
                keys.append([])
                errors.append(f"the partition {partition!r} of {asset.partition(':')[2]} cannot be mapped: {error}")
        return wire.PartitionsMapped(keys, errors)

    def check_partitions(self, gathered: dict[str, list[tuple[str, str]]]) -> wire.PartitionsReady:
        dates: dict[str, datetime | None] = {}
        for target, events in gathered.items():
            arrived = {asset: {partition for each, partition in events if each == asset} for asset, _ in events}
            complete = {asset for asset, keys in arrived.items() if self._mapper(asset).is_complete(target, keys)}
            if self.asset_condition.condition.is_met(complete):
                known = (self._mapper(asset).to_partition_date(target) for asset in sorted(complete))
                dates[target] = next(filter(None, known), None)
        return wire.PartitionsReady(dates)
