import pytest

from moorage.api.versions import NEWEST, OLDEST, Features, Version


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.36", (1, 36)),
        ("v1.34.3", (1, 34)),
        ("v1.35.2-gke.1200", (1, 35)),
        ("v1.36.1-eks-a1b2c3", (1, 36)),
        ("v1.37.0+k3s1", (1, 37)),
        ("v1.38.0-alpha.2", (1, 38)),
        ("1.36+", (1, 36)),
        ("", None),
        ("1", None),
        ("1.x", None),
        ("1.36x", None),
        ("latest", None),
    ],
)
def test_parse(text, expected):
    assert Version.parse(text) == expected


def test_a_version_beyond_the_table_gets_the_nearest_rules():
    assert Features.of(Version(1, 29)) == Features.of(OLDEST)
    assert Features.of(Version(1, 99)) == Features.of(Version(2, 0)) == Features.of(NEWEST)
    assert not Features.of(OLDEST).enabled


def test_a_gate_can_be_set_and_a_rule_cannot():
    gates = {"NodeDeclaredFeatures": False, "VolumeLimitScaling": True, "BalanceAsChange": False}
    features = Features.of(Version(1, 36), gates)
    assert [features.on(name) for name in gates] == [False, True, True]
    with pytest.raises(KeyError):
        features.on("DRADeviceTaint")


@pytest.mark.parametrize(
    ("minor", "gates", "expected"),
    [
        (34, {}, False),
        (34, {"DRADeviceTaints": True}, True),
        (35, {"DRADeviceTaints": True}, False),
        (36, {}, False),
        (36, {"DRADeviceTaintRules": True}, True),
        (37, {}, True),
        (37, {"DRADeviceTaints": False}, False),
    ],
)
def test_taint_rules_need_taints(minor, gates, expected):
    assert Features.of(Version(1, minor), gates).on("DRADeviceTaintRules") is expected
