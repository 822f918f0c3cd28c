import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagyard_core.connections import extras, from_uri, to_uri
from dagyard_core.masking import Masker, redact, secrets_in_file, unredact

words = st.text(st.characters(codec="utf-8"), min_size=1)


@given(st.text("ab", min_size=5, max_size=8), st.lists(st.text("ab ", max_size=9), max_size=12))
def test_masking_a_stream_does_not_depend_on_where_it_is_cut(secret, pieces):
    masker = Masker()
    masker.add([secret])
    assert "".join(map(masker.feed, pieces)) + masker.finish() == "".join(pieces).replace(secret, "***")


def test_a_secret_is_masked_when_it_is_percent_encoded_or_escaped():
    masker = Masker()
    masker.add(['a!b/c"d%9'])
    assert masker.mask('a!b/c"d%9 a%21b%2Fc%22d%259 a!b/c\\"d%9') == "*** *** ***"


def test_text_that_cannot_begin_a_secret_is_not_held_back():
    masker = Masker()
    masker.add(["hunter2"])
    assert masker.feed("working\n") == "working\n"


def test_redacting_and_sending_back_keeps_the_secrets():
    stored = json.dumps({"region": "west", "auth": {"api_key": "k-12345"}})
    shown, secrets = redact("settings", stored)
    assert (json.loads(shown), secrets) == ({"region": "west", "auth": {"api_key": "***"}}, ["k-12345"])
    assert unredact("settings", shown.replace("west", "east"), stored) == stored.replace("west", "east")
    assert redact("db_password", "plain")[0] == "***"
    assert redact("colour", "plain") == ("plain", [])


@given(
    st.fixed_dictionaries(
        {
            "conn_type": st.sampled_from(["postgres", "google_cloud_platform"]),
            "host": st.sampled_from(["db.example", "https://api.example/v1", "::1"]),
            "login": words,
            "password": words,
            "schema": st.none() | words,
            "port": st.none() | st.integers(1, 65535),
        }
    ),
    st.dictionaries(words, st.text(st.characters(codec="utf-8")) | st.integers(), max_size=3),
)
def test_a_connection_survives_its_uri(fields, extra):
    found = from_uri(to_uri(fields | {"extra": json.dumps(extra) if extra else None}))
    assert extras(found.pop("extra")) == extra
    assert found | {"schema": found["schema"] or None} == fields


@pytest.mark.parametrize("password", ["p/assword", "12/assword", "p#assword"])
def test_a_malformed_uri_is_refused_without_repeating_its_password(password):
    with pytest.raises(ValueError, match="Percent-encode") as refusal:
        from_uri(f"postgres://me:{password}@db.example/sales")
    assert password not in str(refusal.value)


@given(st.text(st.characters(codec="utf-8"), min_size=5), st.binary(max_size=5), st.binary(max_size=5))
def test_a_secret_is_masked_in_base64_wherever_it_falls(secret, before, after):
    masker = Masker()
    masker.add([secret])
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        left = masker.mask(encode(before + secret.encode() + after).decode()).replace("*", "").rstrip("=")
        assert len(left) <= (len(before + after) * 8 + 5) // 6 + 2


def test_a_files_keys_and_named_secrets_are_found():
    content = b'user: me\r\napi_key: "k-12345"\r\n' + b"A" * 64 + b"\r\n"
    assert secrets_in_file(content)[1:] == ["k-12345", "A" * 64]


def test_an_edit_keeps_each_secret_with_its_own_item_or_is_refused():
    first, second = {"host": "staging", "password": "one"}, {"host": "live", "password": "two"}
    stored, shown = json.dumps([first, second]), [each | {"password": "***"} for each in (first, second)]
    for edit, expected in (
        (shown[1:], [second]),
        (shown[::-1], [second, first]),
        ([shown[0], shown[1] | {"host": "new"}], [first, second | {"host": "new"}]),
    ):
        assert json.loads(unredact("hosts", json.dumps(edit), stored)) == expected
    for unclear in (json.dumps(shown) + ",", json.dumps({"all": shown}), json.dumps([shown[1] | {"host": "new"}])):
        with pytest.raises(ValueError, match="not clear which secret"):
            unredact("hosts", unclear, stored)
