from typing import Annotated, Literal

import pytest
from msgspec import Meta

from moorage.api.meta import Settings
from moorage.errors import UserError
from moorage.files.strict import decode_settings


class Pool(Settings, frozen=True):
    name: str
    max_size: Annotated[int, Meta(ge=1)] = 1
    mode: Literal["Spread", "Pack"] | None = None

    def __post_init__(self):
        if self.name == "all":
            raise ValueError('"all" is reserved; rename it')


class Top(Settings, frozen=True):
    pools: tuple[Pool, ...] = ()
    by_zone: dict[str, Pool] = {}
    token: str = ""


def test_null_counts_as_absent():
    assert decode_settings(None, Top, "f") == Top()
    document = {"token": None, "pools": [{"name": "a", "maxSize": None}]}
    assert decode_settings(document, Top, "f") == Top(pools=(Pool("a"),))


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ({"name": "a", "maxsize": 2}, '.maxsize: unknown key; did you mean "maxSize"?'),
        ({"name": "a", "maxSize:2": None}, ".maxSize: has no value; put a space after the colon"),
        ({"name": "a", "zzz": 2}, ".zzz: unknown key; use one of: maxSize, mode, name"),
        ({"name": "a", "mode": "pack"}, '.mode: "pack" is not allowed; did you mean "Pack"?'),
        ({"name": "a", "maxSize": 0}, ".maxSize: must be >= 1"),
        ({"name": True}, ".name: expected text, found true or false; put it in quotes"),
        ({}, ".name: is required; add it"),
        ({"name": "all"}, ': "all" is reserved; rename it'),
        ("a", ': expected a mapping, found text; write "key: value" lines'),
    ],
)
def test_errors_name_the_file_the_field_and_the_fix(pool, message):
    with pytest.raises(UserError) as caught:
        decode_settings(
            {"pools": [{"name": "ok"}, pool], "byZone": {"z": pool}}, Top, "f", path="x"
        )
    assert str(caught.value).splitlines() == [f"f: x.pools[1]{message}", f"f: x.byZone.z{message}"]


def test_a_value_of_the_wrong_type_is_not_quoted():
    with pytest.raises(UserError, match="f: token: expected text") as caught:
        decode_settings({"token": 123456}, Top, "f")
    assert "123456" not in str(caught.value)
