from hypothesis import given
from hypothesis import strategies as st

from apps.deployments.diffs import diff


@given(*[st.lists(st.sampled_from("abc"), max_size=25)] * 2)
def test_a_diff_turns_the_old_lines_into_the_new(old, new):
    rebuilt, rest = [], list(old)
    for kind, text in diff(*("".join(f"{line}\n" for line in lines).encode() for lines in (old, new))):
        if text.startswith("Line"):
            skipped = int(text.split()[1]) - 1 - len(rebuilt)
            rebuilt, rest = rebuilt + rest[:skipped], rest[skipped:]
        if kind in ("same", "removed"):
            assert rest.pop(0) == text[2:]
        if kind in ("same", "added"):
            rebuilt.append(text[2:])
    assert rebuilt + rest == new
