"""Tenants' docs and code as HTML. The libraries are imported late, since a worker never uses them."""

from __future__ import annotations

import functools
import inspect
from html import escape
from typing import Any

from django.utils.safestring import SafeString

_MOST_TO_COLOUR = 60_000


@functools.cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt().enable(["table", "strikethrough"])


@functools.lru_cache(maxsize=64)
def markdown(text: str) -> SafeString:
    import nh3

    # No image: one from elsewhere would be blocked, and one from here would be a request in the reader's name.
    html = _parser().render(inspect.cleandoc(text))
    return SafeString(
        nh3.clean(
            html, tags=nh3.ALLOWED_TAGS - {"img", "area", "map"}, set_tag_attribute_values={"pre": {"tabindex": "0"}}
        )
    )


@functools.lru_cache(maxsize=16)
def python(source: str) -> SafeString:
    """Each line has an id such as L-12."""
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import PythonLexer

    is_small = len(source) < _MOST_TO_COLOUR
    html = highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True)) if is_small else escape(source)
    lines = html.removesuffix("\n").split("\n")
    return SafeString("".join(f'<span class="line" id="L-{n}">{line}\n</span>' for n, line in enumerate(lines, 1)))
