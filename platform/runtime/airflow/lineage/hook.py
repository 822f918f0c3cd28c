"""Hooks report what they read and write. Dagyard keeps none of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class HookLineage:
    inputs: Sequence[Any] = ()
    outputs: Sequence[Any] = ()
    extra: Sequence[Any] = ()


class HookLineageCollector:
    collected_assets = collected_datasets = HookLineage()
    has_collected = False

    def _discard(self, *_: Any, **__: Any) -> None:
        pass

    create_asset = add_input_asset = add_output_asset = add_extra = _discard
    create_dataset = add_input_dataset = add_output_dataset = _discard


NoOpCollector = get_hook_lineage_collector = HookLineageReader = HookLineageCollector
AssetLineageInfo = DatasetLineageInfo = HookLineage
