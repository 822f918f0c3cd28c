"""How the partitions of an asset become those of a DAG that waits for it."""

from airflow import aliases

__getattr__ = aliases.exports(
    __name__, ["partition_mappers.base", "partition_mappers.temporal", "partition_mappers.window"]
)
