"""How to reach a Prometheus-compatible API."""

import re
from typing import Annotated

from msgspec import Meta

from moorage.api.duration import seconds
from moorage.api.meta import IS_PATH, Settings
from moorage.api.urls import is_http_url
from moorage.runtime import promql
from moorage.runtime.urls import without_credentials

TOKEN = re.compile(r"[!-~]+")


class PrometheusTls(Settings, frozen=True):
    """For an https address. The files hold PEM."""

    insecure: Annotated[bool, Meta(description="Do not verify the server.")] = False
    server_name: Annotated[str, Meta(description="The name to verify, if not the URL's.")] = ""
    ca_file: Annotated[str, IS_PATH, Meta(description="Authorities, in place of the system's.")] = (
        ""
    )
    cert_file: Annotated[str, IS_PATH, Meta(description="A client certificate.")] = ""
    key_file: Annotated[str, IS_PATH, Meta(description="The private key of certFile.")] = ""

    def __post_init__(self) -> None:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("certFile and keyFile go together; give both or neither")
        if self.insecure and self.ca_file:
            raise ValueError("insecure ignores caFile; remove one of them")


class PrometheusSettings(Settings, frozen=True):
    """A Prometheus-compatible API."""

    address: Annotated[
        str, Meta(description="Its URL, up to /api/v1. If empty, there is none.")
    ] = ""
    username: Annotated[str, Meta(description="For basic authentication.")] = ""
    password: Annotated[str, Meta(description="For basic authentication.")] = ""
    bearer_token: Annotated[str, Meta(description="A token, in place of a username.")] = ""
    bearer_token_file: Annotated[
        str, IS_PATH, Meta(description="A file that holds the token, read for each query.")
    ] = ""
    tls: PrometheusTls = PrometheusTls()
    timeout: Annotated[str, Meta(description="The limit on each query.")] = "3m"
    base_filter: Annotated[
        str, Meta(description='Label matchers added to each query, such as cluster="east".')
    ] = ""

    def __post_init__(self) -> None:
        if self.address and not is_http_url(self.address):
            raise ValueError(
                "address must be a URL, like http://prometheus.monitoring:9090, "
                "with any password percent-encoded"
            )
        if self.password and not self.username:
            raise ValueError("password needs a username; add one")
        if sum(map(bool, (self.username, self.bearer_token, self.bearer_token_file))) > 1:
            raise ValueError("give only one of username, bearerToken and bearerTokenFile")
        if self.bearer_token and not TOKEN.fullmatch(self.bearer_token.strip()):
            raise ValueError("bearerToken must be one word of printable ASCII; check its quoting")
        if seconds(self.timeout, "timeout") <= 0:
            raise ValueError("timeout must be more than 0; 3m is usual")
        if not promql.are_matchers(self.base_filter):
            raise ValueError('baseFilter must be label matchers, like cluster="east",env!="test"')

    def __repr__(self) -> str:
        return f"PrometheusSettings({self.name!r})"

    @property
    def name(self) -> str:
        """The address without credentials, for messages."""
        return self.address and without_credentials(self.address)
