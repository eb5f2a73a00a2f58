import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from moorage.runtime.serving.redaction import redact


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"elasticsearch.password": "x"}, {"elasticsearch.password": "[redacted]"}),
        ({"a": [{"keyData": "x"}]}, {"a": [{"keyData": "[redacted]"}]}),
        ({"bearerToken": 1234}, {"bearerToken": "[redacted]"}),
        ({"credentials": {"user": ["x"]}}, {"credentials": {"user": ["[redacted]"]}}),
        ({"Authorization": "Bearer x"}, {"Authorization": "[redacted]"}),
        ("https://h/hooks/T0/b0/sEcr3t", "https://h/hooks/[redacted]/[redacted]/[redacted]"),
        ("https://h/v1beta1/abcdefghijklmnopqrstuvwx", "https://h/v1beta1/[redacted]"),
        ("https://me:p@ss@db.example/a", "https://[redacted]@db.example/a"),
        ({"server": "me:p@ss@k8s.test:6443"}, {"server": "[redacted]@k8s.test:6443"}),
        ("http://db.example/?a=1&sig=x y", "http://db.example/?a=[redacted]&sig=[redacted]"),
        ("http://me:two words@db.example:9090/x", "http://[redacted]@db.example:9090/x"),
        ("http://db.example/x#y", "http://db.example/x#[redacted]"),
    ],
)
def test_secrets_are_hidden(given, shown):
    assert redact(given) == shown


def test_the_rest_is_untouched():
    settings = {
        "keyFile": "/tls.key",
        "tokenFile": "/token",
        "topologyKey": "zone",
        "password": "",
        "server": "k8s.test:6443",
        "urlPrefix": "https://[::1]:8888/gpushare-scheduler-extender/v1",
        "authorization": {"allowedTtl": "10s"},
    }
    assert redact(settings) == settings


@pytest.mark.parametrize(
    "url",
    [
        "https://SECRET@db.example",
        "SECRET@db.example:6443",
        "db.example:6443/?sig=SECRET",
        "db.example/?sig=SECRET&next=https://other.example",
        "https://db.example/?SECRET",
        "https://db.example/?SECRET=",
        "https://db.example/?SECRET==",
        "https://db.example/?a=1;b=SECRET",
        "https://db.example/x;session=SECRET",
        "https://hooks.example/services/T01/SECRET0123456789",
        "https://a.example, https://me:SECRET@b.example",
        "jdbc:postgresql://db.example/x?password=SECRET",
    ],
)
def test_no_form_of_url_shows_its_credential(url):
    assert "SECRET" not in str(redact({"address": url, "byUrl": {url: 1}}))


@for_all(
    st.sampled_from(
        ["https://me:{}@h/x", "https://{}@h", "me:{}@h:1", "https://h/?sig={}", "https://h#{}"]
    ),
    st.text(" \n\t/?#@:%;+\\[]é", max_size=5),
)
def test_a_credential_may_hold_any_character(form, odd):
    assert "SECRET" not in redact(form.format(f"SECRET{odd}SECRET"))
