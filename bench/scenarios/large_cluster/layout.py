"""Which Deployments there are and where their pods run, drawn from a fixed seed."""

import hashlib
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from uuid import UUID

PODS_PER_NODE = 30
EPOCH = 1_750_000_000  # everything started within a month of this

_NODES_PER_NAMESPACE = 100
_SHARES = {250: 0.25, 30: 0.25, 5: 0.5}  # replicas: the part of all pods in such Deployments
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_MONTH_SECONDS = 30 * 86400


@dataclass(frozen=True)
class Style:
    """What decides the structure of a pod. Pods of one style differ only in words and times."""

    variables: int
    has_sidecar: bool


STYLES = [Style(count, sidecar) for count in (4, 8, 16) for sidecar in (False, False, True)]


@dataclass(frozen=True)
class App:
    """A Deployment. Each text has the same length in all of them."""

    style: Style
    replicas: int
    name: str
    namespace: str
    version: str
    template_hash: str
    uid: str  # of its ReplicaSet
    cpu: str
    memory: str

    @property
    def replica_set(self) -> str:
        return f"{self.name}-{self.template_hash}"

    @property
    def image(self) -> str:
        return f"registry.example/{self.namespace}/{self.name}:{self.version}"


@dataclass(frozen=True)
class Replica:
    """A pod. Each text has the same length in all of them."""

    app: App
    name: str
    uid: str
    token_volume: str
    node: str
    host_ip: str
    ip: str
    container_ids: tuple[str, str]
    created: int  # Unix time

    @property
    def started(self) -> int:
        return self.created + 2

    @property
    def ready(self) -> int:
        return self.created + 11


class Layout:
    def __init__(self, nodes: int) -> None:
        self._chance = chance = random.Random(1)
        self.nodes = [f"node-{number:05}" for number in range(nodes)]
        self.host_ips = {node: _address(10, n) for n, node in enumerate(self.nodes)}
        self.namespaces = [f"team-{n:03}" for n in range(max(1, nodes // _NODES_PER_NAMESPACE))]
        self._serial = itertools.count()
        self.apps = [self._app(*each) for each in enumerate(_sizes(nodes * PODS_PER_NODE))]
        homes = self.nodes * PODS_PER_NODE
        chance.shuffle(homes)
        self.residents = [
            self._replica(app, homes.pop()) for app in self.apps for _ in range(app.replicas)
        ]

    def newcomers(self, count: int) -> list[Replica]:
        """More replicas, of Deployments that are drawn in proportion to their size."""
        return [
            self._replica(each.app, "") for each in self._chance.choices(self.residents, k=count)
        ]

    def _app(self, number: int, replicas: int) -> App:
        chance = self._chance
        return App(
            style=chance.choice(STYLES),
            replicas=replicas,
            name=f"service-{number:05}",
            namespace=chance.choice(self.namespaces),
            version=f"v{chance.randint(1, 9)}.{chance.randint(10, 99)}.{chance.randint(0, 9)}",
            template_hash=self._letters(10),
            uid=self._uid(),
            cpu=f"{chance.randrange(150, 950, 50)}m",
            memory=f"{chance.randrange(256, 1000, 64)}Mi",
        )

    def _replica(self, app: App, node: str) -> Replica:
        chance, serial = self._chance, next(self._serial)
        return Replica(
            app=app,
            name=f"{app.replica_set}-{_suffix(serial)}",
            uid=self._uid(),
            token_volume=f"kube-api-access-{self._letters(5)}",
            node=node,
            host_ip=self.host_ips.get(node, ""),
            ip=_address(100, serial),
            container_ids=(chance.randbytes(32).hex(), chance.randbytes(32).hex()),
            created=EPOCH + chance.randrange(_MONTH_SECONDS),
        )

    def _letters(self, count: int) -> str:
        return "".join(self._chance.choices(_NAME_LETTERS, k=count))

    def _uid(self) -> str:
        return str(UUID(bytes=self._chance.randbytes(16), version=4))


def digest(image: str) -> str:
    """The name of an image by its content."""
    return f"{image.rpartition(':')[0]}@sha256:{hashlib.sha256(image.encode()).hexdigest()}"


def by_node(replicas: Sequence[Replica]) -> dict[str, list[Replica]]:
    tenants: dict[str, list[Replica]] = {}
    for replica in replicas:
        tenants.setdefault(replica.node, []).append(replica)
    return tenants


def _sizes(pods: int) -> Iterator[int]:
    left = pods
    for replicas, share in _SHARES.items():
        count = int(pods * share) // replicas
        left -= count * replicas
        yield from [replicas] * count
    if left:
        yield left


def _suffix(serial: int) -> str:
    """Five letters that look random, and never repeat."""
    base = len(_NAME_LETTERS)
    number = serial * 7_654_321 % base**5
    return "".join(_NAME_LETTERS[number // base**place % base] for place in range(5))


def _address(network: int, number: int) -> str:
    return f"{network}.{100 + number // 10000}.{100 + number // 100 % 100}.{100 + number % 100}"
