"""Has Snowflake's connector talk to fakesnow. Its database is a file that only one process can have open."""

import fcntl
import os

import fakesnow
import snowflake.connector


def _connect(**options):
    global _lock, _patch
    os.makedirs("/data/snow", exist_ok=True)
    _lock = open("/data/snow/lock", "w")  # noqa: SIM115
    fcntl.flock(_lock, fcntl.LOCK_EX)
    _patch = fakesnow.patch(db_path="/data/snow")
    _patch.__enter__()
    return snowflake.connector.connect(**options)


snowflake.connector.connect = _connect
