from __future__ import annotations

import re


def plain(text: object) -> str:
    """A project's text must not drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(text))


def plain_lines(text: object) -> str:
    return "\n".join(map(plain, str(text).split("\n")))
