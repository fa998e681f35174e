"""Short configs read correctly in each encoding, however little of them is not ASCII."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice_client.errors import ConfigError
from sluice_core.config import loader, yaml_text

# Each is a byte-order mark, or none, and a codec.
UNICODE = [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
ENCODINGS = [*UNICODE, ("", "cp1252")]
MARKS = ["é", "ü", "ß", "Å", "œ", "éè", "ñü", "€", "°", "µ", "±", "…", "—", "\u2019", "“”", "«»"]
TEMPLATES = ["{}", "# {}\nseed: 1\n", "seed: 1  # r{}glage\n", "a: {}", "env:\n  id: caf{}-v0\n"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.yaml"


@pytest.mark.parametrize(("bom", "codec"), ENCODINGS)
def test_one_or_two_accents_or_marks_read_as_they_were_typed(path, bom, codec):
    for template in TEMPLATES:
        for mark in ["e", *MARKS]:
            text = template.format(mark)
            path.write_bytes((bom + text).encode(codec))
            assert yaml_text.read_text(path) == text


@pytest.mark.parametrize(("bom", "codec"), ENCODINGS)
def test_an_accent_at_the_end_of_a_long_file_reaches_its_value(path, bom, codec):
    text = "# A comment.\n" * 500 + "env: {id: Café-v0}\n"
    path.write_bytes((bom + text).encode(codec))
    assert loader.load(path).env.id == "Café-v0"


@given(text=st.text("a: \néÃÂ©¿日я😀\x7f", max_size=12), encoding=st.sampled_from(UNICODE))
def test_unicode_is_never_taken_for_windows_1252(path, text, encoding):
    bom, codec = encoding
    path.write_bytes((bom + text).encode(codec))
    assert yaml_text.read_text(path) == text


def test_a_comment_that_names_an_encoding_does_not_overrule_the_bytes(path):
    path.write_bytes("# encoding: cp1252\nenv: {id: Café-v0}\n".encode())
    assert loader.load(path).env.id == "Café-v0"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"seed: \x81\x8d", "not text. Save the config as UTF-8"),
        ("seed: 1".encode("utf-16")[:-1], "not valid YAML"),
        ("seed: 1".encode("utf-16-le"), "not valid YAML"),
        ("seed: 1".encode("utf-32"), "not valid YAML"),
        ("".encode("utf-16"), "is empty"),
        ("".encode("utf-8-sig"), "is empty"),
    ],
)
def test_other_bytes_are_refused(path, data, message):
    path.write_bytes(data)
    with pytest.raises(ConfigError, match=message):
        loader.load(path)
