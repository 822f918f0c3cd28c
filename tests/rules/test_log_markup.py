import re
from html import unescape

from hypothesis import given
from hypothesis import strategies as st

from apps.pages.log_markup import render, search

bits = [
    "\n",
    "<b>",
    "&",
    '"',
    "ERROR x",
    "\x1b[31m",
    "\x1b[1;0m",
    "\x1b[",
    "::group::<i>",
    "::endgroup::",
    "Traceback (most",
    " ",
]
logs = st.lists(st.sampled_from(bits), max_size=30).map("".join)


@given(logs)
def test_only_our_own_tags_are_in_it_and_each_is_closed(log):
    opened = []
    for closes, name in re.findall(r"<(/?)(\w+)", html := render(log)):
        assert not closes or opened[-1] == name
        opened = opened[:-1] if closes else [*opened, name]
        assert name in ("span", "details", "summary", "b")
    assert (opened, "&lt;b&gt;" in html or "<b>" not in log or "group" in log) == ([], True)


@given(st.text(st.sampled_from("ab<&\n ")))
def test_plain_text_is_unchanged(log):
    assert unescape(render(log)) == log


@given(st.lists(st.text("ab\n", max_size=6), max_size=8))
def test_a_search_does_not_depend_on_where_the_log_is_cut(pieces):
    assert [line for _, line in search(pieces, 0, "AB").lines] == [
        line for line in "".join(pieces).split("\n") if "ab" in line
    ]
