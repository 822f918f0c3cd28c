import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagyard_core.git_address import GitAddress


@given(
    st.text(":/@.-?#% \nabhipst12", max_size=12),
    st.sampled_from(["", "https://", "ssh://", "git@", "file://", "ext::"]),
)
def test_an_address_is_refused_or_means_the_same_when_written_out(rest, start):
    try:
        address = GitAddress.parse(start + rest)
    except ValueError:
        return
    assert address.scheme in ("", "ssh", "http", "https")
    assert "::" not in str(address).partition(address.path)[0] + address.path[0]
    assert not any(part.startswith("-") for part in (str(address), address.host, address.path))
    again = GitAddress.parse(str(address))
    assert (again.origin, again.path, again.password) == (address.origin, address.path, "")


@pytest.mark.parametrize(
    ("parent", "url", "expected"),
    [
        ("https://git.example/team/etl.git", "../lib.git", "https://git.example/team/lib.git"),
        ("git@git.example:team/etl.git", "../../other/lib", "git@git.example:other/lib"),
        ("https://git.example/team/etl", "git@git.example:team/lib.git", "https://git.example/team/lib.git"),
        ("https://git.example/team/etl", "git@other.example:lib", "git@other.example:lib"),
    ],
)
def test_where_a_submodule_is(parent, url, expected):
    assert str(GitAddress.parse(parent).of_submodule(url)) == expected
