from hypothesis import given
from hypothesis import strategies as st

from dagyard_core.addresses import plain, split

addresses = st.from_regex(r"[a-z0-9+_']{1,9}(\.[a-z]{1,5})?@[a-z]{1,9}\.[a-z]{2,5}", fullmatch=True)
shapes = st.sampled_from(["{}", " {} ", "<{}>", "A Team <{}>", '"Team, A; B" <{}>'])


@given(st.lists(st.tuples(addresses, shapes)), st.sampled_from([",", ", ", ";", "\n", "\r\n", ",,"]))
def test_a_list_gives_its_addresses_however_it_is_written(entries, between):
    written = [shape.format(address) for address, shape in entries]
    for form in (written, between.join(written)):
        assert list(map(plain, split(form))) == [address for address, _ in entries]


@given(st.text(), addresses, st.text())
def test_what_passes_is_safe_in_a_command_to_a_mail_server(before, address, after):
    found = plain(before + address + after) or address
    assert (found.isascii(), found.isprintable(), found.count("@"), set(found) & set(' <>,;"')) == (
        True,
        True,
        1,
        set(),
    )


def test_a_domain_is_made_ascii():
    assert plain("Me@Bücher.Example") == "Me@xn--bcher-kva.example"
