"""The server's log as one JSON object a line, with whatever a call gave as `extra`."""

from __future__ import annotations

import logging

from structlog import processors, stdlib


def formatter() -> logging.Formatter:
    return stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            processors.TimeStamper("iso", utc=True),
            stdlib.add_log_level,
            stdlib.add_logger_name,
            stdlib.ExtraAdder(["project", "dag", "run", "task", "map_index", "try_number", "state", "status_code"]),
            processors.CallsiteParameterAdder([processors.CallsiteParameter.PROCESS]),
        ],
        processors=[
            stdlib.ProcessorFormatter.remove_processors_meta,
            processors.format_exc_info,  # Without local variables, which may hold secrets.
            processors.JSONRenderer(),
        ],
    )
