"""The resources and annotations through which Volcano's GPU device plugins share cards."""

import re
from typing import NamedTuple

from moorage.api.limits import GPU_CARDS, over_limit
from moorage.api.node import Node
from moorage.api.quantity import value

GPU_MEMORY = "volcano.sh/gpu-memory"
GPU_NUMBER = "volcano.sh/gpu-number"
UNHEALTHY_IDS = "volcano.sh/gpu-unhealthy-ids"
GPU_INDEX = "volcano.sh/gpu-index"
PREDICATE_TIME = "volcano.sh/predicate-time"
GPU_LOCK = "gpu"

VGPU_NUMBER = "volcano.sh/vgpu-number"
VGPU_MEMORY = "volcano.sh/vgpu-memory"
VGPU_PERCENTAGE = "volcano.sh/vgpu-memory-percentage"
VGPU_CORES = "volcano.sh/vgpu-cores"
USE_IDS = "volcano.sh/vgpu-use-gpuuuid"
AVOID_IDS = "volcano.sh/vgpu-nouse-gpuuuid"
GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"
MODE = "volcano.sh/vgpu-mode"
HAMI_CORE, MIG = "hami-core", "mig"
REGISTER = "volcano.sh/node-vgpu-register"
HANDSHAKE = "volcano.sh/node-vgpu-handshake"
REQUESTING, DELETED = "Requesting_", "Deleted_"  # how the scheduler's handshakes begin
VGPU_IDS = "volcano.sh/vgpu-ids-new"
TO_ALLOCATE = "volcano.sh/devices-to-allocate"
VGPU_NODE = "volcano.sh/vgpu-node"
VGPU_TIME = "volcano.sh/vgpu-time"
BIND_TIME = "volcano.sh/bind-time"
BIND_PHASE = "volcano.sh/bind-phase"
VGPU_LOCK = "hamivgpu"
VENDOR = "NVIDIA"

_COUNT = r"([0-9]{1,18})"
_CARD = re.compile(rf"([^,;]+),{_COUNT},{_COUNT},([^,]*),([^,]+)(?:,([^,]*).*)?")
_SLICE = re.compile(rf"([^,]+),[^,]*,{_COUNT},{_COUNT}")


class Card(NamedTuple):
    id: str
    slots: int  # how many containers may share it
    memory: int
    model: str = ""
    healthy: bool = True
    is_mig: bool = False


class Slice(NamedTuple):
    """What one container has of one card."""

    card: str
    memory: int
    cores: int


Slices = tuple[tuple[Slice, ...], ...]  # for each container that asks


def has_live_plugin(node: Node) -> bool:
    """Whether a node has a vGPU device plugin that has not been given up on."""
    return REGISTER in node.metadata.annotations and (_offers_all(node) or shakes_hands(node))


def shakes_hands(node: Node) -> bool:
    """Whether only the handshake shows that its plugin lives, and so far it has."""
    marks = node.metadata.annotations
    is_answering = not marks.get(HANDSHAKE, DELETED).startswith(DELETED)
    return is_answering and REGISTER in marks and not _offers_all(node)


def _offers_all(node: Node) -> bool:
    """The kubelet withdraws these with their plugin, so newer plugins shake no hands."""
    offer = node.status.allocatable
    return all(value(offer.get(name, 0)) > 0 for name in (VGPU_NUMBER, VGPU_CORES, VGPU_MEMORY))


def parse_register(text: str) -> tuple[Card, ...]:
    """Raises `ValueError`, as do the other parsers."""
    cards: dict[str, Card] = {}
    for entry in filter(None, text.strip().split(":")):
        parts = _CARD.fullmatch(entry)
        if parts is None or parts[1] in cards:
            raise ValueError('write each card once, as "uuid,slots,memory,type,healthy:"')
        healthy = parts[5].lower() in ("true", "t", "1")
        slots, memory = int(parts[2]), int(parts[3])
        cards[parts[1]] = Card(parts[1], slots, memory, parts[4], healthy, parts[6] == MIG)
    if len(cards) > GPU_CARDS:
        raise ValueError(over_limit("it", len(cards), "cards", GPU_CARDS, "list only real ones"))
    return tuple(cards.values())


def parse_indexes(text: str) -> tuple[str, ...]:
    entries = [entry for part in text.split(",") if (entry := part.strip())]
    if not all(re.fullmatch(_COUNT, entry) for entry in entries):
        raise ValueError('write card numbers with commas, such as "0,2"')
    return tuple(dict.fromkeys(str(int(entry)) for entry in entries))


def parse_slices(text: str) -> Slices:
    return tuple(tuple(map(_slice, filter(None, part.split(":")))) for part in text.split(";"))


def format_slices(slices: Slices) -> str:
    return ";".join(
        "".join(f"{each.card},{VENDOR},{each.memory},{each.cores}:" for each in container)
        for container in slices
    )


def _slice(entry: str) -> Slice:
    parts = _SLICE.fullmatch(entry)
    if parts is None:
        raise ValueError(f'write each card as "uuid,{VENDOR},memory,cores:"')
    return Slice(parts[1], int(parts[2]), int(parts[3]))
