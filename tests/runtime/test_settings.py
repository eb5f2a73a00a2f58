import msgspec
import pytest

from moorage.runtime.settings import (
    ClientSettings,
    LeaderElectionSettings,
    LogSettings,
    ServingSettings,
)

ON = {"enabled": True}


@pytest.mark.parametrize(
    ("section", "given", "message"),
    [
        (ClientSettings, {"qps": 5, "burst": 0}, "burst must be at least 1"),
        (ClientSettings, {"qps": float("nan")}, "qps must be a finite number"),
        (ClientSettings, {"contentType": "text/xml"}, "contentType"),
        (ClientSettings, {"qbs": 5}, "unknown field `qbs`"),
        (LeaderElectionSettings, {"leaseDuration": "15"}, 'leaseDuration: "15" is not a duration'),
        (LeaderElectionSettings, ON | {"leaseDuration": "10s"}, "more than renewDeadline"),
        (LeaderElectionSettings, ON | {"renewDeadline": "2.4s"}, "1.2 times retryPeriod"),
        (LeaderElectionSettings, ON | {"retryPeriod": "0s"}, "retryPeriod must be more than 0"),
        (LeaderElectionSettings, ON | {"leaseName": "My/Lease"}, "leaseName"),
        (LeaderElectionSettings, ON | {"leaseNamespace": ""}, "leaseNamespace"),
        (ServingSettings, {"address": "0.0.0.0:80"}, "not an IP address"),
        (ServingSettings, {"port": 65536}, "port"),
        (ServingSettings, {"port": 80, "extraListeners": [{"port": 80}]}, "80 is given twice"),
        (ServingSettings, {"tls": {"certFile": "a.crt"}}, "certFile and keyFile go together"),
        (
            ServingSettings,
            {"tls": {"cipherSuites": ["TLS_AES_128_GCM_SHA"]}},
            'did you mean "TLS_AES_128_GCM_SHA256"',
        ),
        (ServingSettings, {"authorization": {"alwaysAllowPaths": ["/*/x"]}}, "only at its end"),
        (ServingSettings, {"authentication": {"cacheTtl": "soon"}}, "cacheTtl"),
        (LogSettings, {"verbosity": -1}, "verbosity"),
    ],
)
def test_a_mistake_is_named(section, given, message):
    with pytest.raises(msgspec.ValidationError) as error:
        msgspec.convert(given, section)
    assert message in str(error.value)


def test_nothing_is_served_unless_asked():
    assert ServingSettings().listeners == []
    [listener] = ServingSettings(port=10259).listeners
    assert (listener.address, listener.access) == ("127.0.0.1", "authorized")


def test_timings_are_not_compared_while_election_is_off():
    assert LeaderElectionSettings(enabled=False, lease_duration="0s").lease_duration == "0s"


def test_every_key_is_described_in_the_schema():
    _, sections = msgspec.json.schema_components(
        [ClientSettings, LeaderElectionSettings, ServingSettings, LogSettings]
    )
    described = {
        f"{name}.{key}": "description" in schema
        for name, section in sections.items()
        for key, schema in section["properties"].items()
    }
    assert described["RequestHeaderSettings.allowedNames"]
    assert [key for key, present in described.items() if not present] == []
