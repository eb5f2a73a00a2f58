"""A KubeSchedulerConfiguration as it is written, in any version."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from moorage.api.meta import Settings
from moorage.errors import UserError, suggest
from moorage.files.strict import decode_settings
from moorage.files.text import printable

GROUP = "kubescheduler.config.k8s.io"
KIND = "KubeSchedulerConfiguration"
VERSIONS = ("v1", "v1beta3", "v1beta2", "v1beta1")
DEFAULT_SCHEDULER = "default-scheduler"
PROTOBUF = "application/vnd.kubernetes.protobuf"

Point = Literal[
    "multiPoint",
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
    "placementGenerate",
    "placementScore",
    "podGroupPostFilter",
]
Percentage = Annotated[int, Meta(ge=0, le=100)]
Seconds = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class PluginEntry(Settings, frozen=True):
    name: str
    weight: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0


class PluginSet(Settings, frozen=True, omit_defaults=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class PluginConfig(Settings, frozen=True):
    name: str
    args: dict[str, Any] = {}


class Profile(Settings, frozen=True, omit_defaults=True):
    scheduler_name: Annotated[str, Meta(min_length=1)] | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[Point, PluginSet] = {}
    plugin_config: tuple[PluginConfig, ...] = ()


class ClientConnection(Settings, frozen=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 0
    burst: int = 0


class LeaderElection(Settings, frozen=True):
    leader_elect: bool = True
    lease_duration: str = ""
    renew_deadline: str = ""
    retry_period: str = ""
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class SchedulerFile(Settings, frozen=True):
    api_version: str = f"{GROUP}/v1"
    kind: str = KIND
    parallelism: Annotated[int, Meta(ge=1, le=2**31 - 1)] = 16
    client_connection: ClientConnection = field(default_factory=ClientConnection)
    leader_election: LeaderElection = field(default_factory=LeaderElection)
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False
    percentage_of_nodes_to_score: Percentage = 0
    pod_initial_backoff_seconds: Seconds = 1
    pod_max_backoff_seconds: Seconds = 10
    profiles: tuple[Profile, ...] = ()
    extenders: tuple[dict[str, Any], ...] = ()

    @property
    def version(self) -> str:
        return self.api_version.partition("/")[2]


class OldSchedulerFile(SchedulerFile, frozen=True):
    """v1beta1 and v1beta2, which could open a plain HTTP port."""

    healthz_bind_address: str = ""
    metrics_bind_address: str = ""


def decode_file(document: Any, source: str) -> SchedulerFile:
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise UserError(
            f'{source}: not a {KIND}; start it with "apiVersion: {GROUP}/v1" and "kind: {KIND}". '
            "Pass a Policy as --policy-config-file, and a native file to `moorage run`"
        )
    known = [f"{GROUP}/{version}" for version in VERSIONS]
    api_version = document.get("apiVersion")
    if api_version not in known:
        if api_version is None:
            raise UserError(f'{source}: apiVersion: is required; add "apiVersion: {known[0]}"')
        found = printable(str(api_version))
        raise UserError(
            f'{source}: apiVersion: "{found}" is not supported; {suggest(found, known)}'
        )
    model = OldSchedulerFile if api_version in known[2:] else SchedulerFile
    return decode_settings(document, model, source)
