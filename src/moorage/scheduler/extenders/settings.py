"""An extender's settings. The keys are kube-scheduler's."""

from typing import Annotated

from msgspec import Meta, field

from moorage.api.duration import seconds
from moorage.api.meta import IS_PATH, Settings
from moorage.api.requests import is_extended
from moorage.api.selectors import is_label_key
from moorage.api.urls import is_http_url

_DEFAULT_TIMEOUT = 5.0


class ExtenderTls(Settings, frozen=True):
    """A `Data` key holds base64 PEM, and wins over its `File` twin."""

    insecure: Annotated[bool, Meta(description="Do not verify the extender.")] = False
    server_name: Annotated[str, Meta(description="The name to verify, if not the URL's.")] = ""
    cert_file: Annotated[str, IS_PATH] = ""
    key_file: Annotated[str, IS_PATH] = ""
    ca_file: Annotated[str, IS_PATH] = ""
    cert_data: str = ""
    key_data: str = ""
    ca_data: str = ""

    def __post_init__(self) -> None:
        if bool(self.cert_file or self.cert_data) != bool(self.key_file or self.key_data):
            raise ValueError("a client certificate and its key go together; give both or neither")
        if self.insecure and (self.ca_file or self.ca_data):
            raise ValueError("insecure ignores the CA; remove one of them")


class ManagedResource(Settings, frozen=True):
    name: str
    ignored_by_scheduler: Annotated[
        bool, Meta(description="Leave it to the extender alone to check that there is room.")
    ] = False

    def __post_init__(self) -> None:
        if not (is_extended(self.name) and is_label_key(self.name)):
            raise ValueError(f'"{self.name}" must be an extended resource, like example.com/gpu')


class ExtenderSettings(Settings, frozen=True):
    """A service that is called at `urlPrefix/verb` for each verb given."""

    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, Meta(le=2**31 - 1, description="Multiplies its 0-10 scores.")] = 0
    enable_https: Annotated[
        bool, Meta(description="No effect: the URL's scheme decides whether TLS is used.")
    ] = field(default=False, name="enableHTTPS")
    tls_config: ExtenderTls = ExtenderTls()
    http_timeout: Annotated[str, Meta(description="The limit on each call.")] = "5s"
    node_cache_capable: Annotated[
        bool, Meta(description="Send node names and pod UIDs instead of whole objects.")
    ] = False
    managed_resources: Annotated[
        tuple[ManagedResource, ...],
        Meta(description="Send only pods that ask for one of these. If empty, every pod."),
    ] = ()
    ignorable: Annotated[bool, Meta(description="Go on without it when it fails.")] = False

    def __post_init__(self) -> None:
        if not is_http_url(self.url_prefix):
            raise ValueError(
                "urlPrefix must be a URL, like http://127.0.0.1:8888/scheduler, "
                "with any password percent-encoded"
            )
        if self.prioritize_verb and self.weight <= 0:
            raise ValueError("prioritizeVerb needs a weight of 1 or more")
        seconds(self.http_timeout, "httpTimeout")

    @property
    def timeout(self) -> float:
        return seconds(self.http_timeout) or _DEFAULT_TIMEOUT


def check_extenders(extenders: tuple[ExtenderSettings, ...]) -> None:
    if sum(bool(extender.bind_verb) for extender in extenders) > 1:
        raise ValueError("extenders: only one may bind; remove bindVerb from the others")
    names = [resource.name for extender in extenders for resource in extender.managed_resources]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f'extenders: "{name}" is in managedResources twice; keep one')


def ignored_resources(extenders: tuple[ExtenderSettings, ...]) -> tuple[str, ...]:
    managed = (resource for extender in extenders for resource in extender.managed_resources)
    return tuple(resource.name for resource in managed if resource.ignored_by_scheduler)
