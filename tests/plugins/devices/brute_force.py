"""The rules of allocation over plain numbers, tried in every combination. It shares no code."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, product

from tests.support import devices as make
from tests.support.builders import ZONE, requirement, taint

CAPACITY = 6
POLICIES = {
    "free": None,
    "range": {"default": "2", "validRange": {"min": "2", "max": "4", "step": "2"}},
    "values": {"default": "1", "validValues": ["1", "3"]},
}
COUNTERS = {"x": 3, "y": 2}


@dataclass(eq=False)
class Device:
    pool: str
    name: str
    model: int
    numa: set | None
    taints: set
    draws: dict
    groups: set
    policy: str | None  # None: it cannot be shared
    reach: str  # in the pool "wide": a zone, a node, or "all"

    @classmethod
    def random(cls, random, pool, name, nodes):
        special = random.random() < 0.6
        draws = {key: random.randint(1, 2) for key in COUNTERS if special and random.random() < 0.5}
        return cls(
            pool,
            name,
            random.randrange(2),
            random.choice([None, {0}, {0}, {1}, {1}, {2}, {0, 1}]),
            {"hot"} if special and random.random() < 0.2 else set(),
            draws,
            set(random.choice(["", "", "", "a", "ab", "b"])) if draws else set(),
            random.choice([None, None, *POLICIES]) if special else None,
            random.choice(["a", "all", *random.sample(nodes, 2)]) if pool == "wide" else pool,
        )

    def manifest(self):
        attributes = {"m": self.model}
        if self.numa:
            attributes["numa"] = {"ints": [*self.numa]} if len(self.numa) > 1 else min(self.numa)
        made = make.device(self.name, str(CAPACITY), **attributes)
        if self.policy:
            made = make.shared(self.name, str(CAPACITY), POLICIES[self.policy], **attributes)
        if self.draws:
            made |= make.drawing("set", *self.groups, **self.draws)
        if self.pool == "wide":
            in_a = {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", "a")]}]}
            reaches = {"a": {"nodeSelector": in_a}, "all": {"allNodes": True}}
            made |= reaches.get(self.reach, {"nodeName": self.reach})
        return made | {"taints": [taint(key) for key in self.taints]}

    def share(self, asked):
        """What a request consumes; 0 of a device that is not shared; None if it will not do."""
        if asked and asked > CAPACITY:
            return None
        if self.policy is None:
            return 0
        if self.policy == "free":
            return asked or CAPACITY
        sizes = [2, 4] if self.policy == "range" else [1, 3]
        return next((size for size in sizes if size >= (asked or 0)), None)


def slices_of(pool, devices, *, complete=True):
    where = {"perDeviceNodeSelection": True} if pool == "wide" else {"nodeName": pool}
    common = {"pool": pool, "slices": 2 if complete else 3}
    sets = [make.counter_set("set", **COUNTERS)]
    return [
        make.resource_slice(None, [], name=f"{pool}-c", sharedCounters=sets, **common, **where),
        make.resource_slice(None, [each.manifest() for each in devices], **common, **where),
    ]


def is_within_limits(uses, added):
    """Whether the `added` uses, each a device and its share, can join the others."""
    before, both = {device for device, _ in uses}, [*uses, *added]
    for device, _ in added:
        shares = [share for other, share in both if other is device]
        if (len(shares) > 1 and not (device.policy and all(shares))) or sum(shares) > CAPACITY:
            return False
    in_use = {device for device, _ in both}
    return all(_counters_hold(device, in_use) for device in in_use - before if device.draws)


def _counters_hold(device, in_use):
    drawing = [each for each in in_use if each.pool == device.pool and each.draws]
    drawn = sum((Counter(each.draws) for each in drawing), Counter())
    groups = [each.groups for each in drawing]
    compatible = set.intersection(*groups) or not any(groups)
    return compatible and all(drawn[key] <= COUNTERS[key] for key in device.draws)


@dataclass
class Option:
    count: int | str
    model: int | None
    tolerates: set
    capacity: int | None
    admin: bool = False

    @classmethod
    def random(cls, random):
        return cls(
            random.choice([1, 1, 1, 1, 2, 2, "All"]),
            random.choice([None, None, 0, 1]),
            set(random.choice([[], [], ["hot"], ["hot", "ruled"]])),
            random.choice([None, None, 1, 2, 3, 5, 7]),
        )

    def manifest(self, name):
        where = "true" if self.model is None else f"{make.attribute('m')} == {self.model}"
        fields = {"tolerations": [{"key": key} for key in sorted(self.tolerates)]}
        if self.capacity:
            fields["capacity"] = {"requests": {"memory": str(self.capacity)}}
        return make.option(name, self.count, where, adminAccess=self.admin, **fields)

    def sets(self, devices, ruled, uses):
        def has_room(device):
            share, used = device.share(self.capacity), sum(n for d, n in uses if d is device)
            return share is not None and (self.admin or not share or used + share <= CAPACITY)

        matching = [d for d in devices if self.model in (None, d.model) and has_room(d)]
        allowed = [
            d for d in matching if d.taints | ({"ruled"} if d in ruled else set()) <= self.tolerates
        ]
        return combinations(allowed, max(len(matching), 1) if self.count == "All" else self.count)


@dataclass
class Claim:
    wants: list  # each a list of options; one with several is a prioritised list
    matched: list = field(default_factory=list)  # the wants under each kind of constraint
    distinct: list = field(default_factory=list)

    @classmethod
    def random(cls, random):
        sizes = [random.randint(1, 2) for _ in range(random.randint(1, 2))]
        wants = [[Option.random(random) for _ in range(size)] for size in sizes]
        for want in wants:
            want[0].admin = len(want) == 1 and random.random() < 0.15
        numbers = range(len(wants))
        return cls(wants, *([n for n in numbers if random.random() < 0.2] for _ in "md"))

    def manifest(self, name):
        requests = []
        for number, want in enumerate(self.wants):
            options = [each.manifest(f"o{n}") for n, each in enumerate(want)]
            exactly = {"name": f"r{number}", "exactly": options[0] | {"name": ""}}
            requests.append(make.first_available(f"r{number}", *options) if want[1:] else exactly)
        kinds = (make.same, self.matched), (make.distinct, self.distinct)
        constraints = [kind("numa", *(f"r{n}" for n in under)) for kind, under in kinds if under]
        return make.claim(name, *requests, constraints=constraints)

    def best(self, devices, ruled, uses, *, pools_complete):
        """The first allocation that works, as each want's option number and devices."""
        if not pools_complete and any(o.count == "All" for want in self.wants for o in want):
            return None
        ways = [
            [
                (n, chosen)
                for n, option in enumerate(want)
                for chosen in option.sets(devices, ruled, uses)
            ]
            for want in self.wants
        ]
        return next((picks for picks in product(*ways) if self._works(picks, uses)), None)

    def _works(self, picks, uses):
        chosen = [
            (want[n], d) for want, (n, some) in zip(self.wants, picks, strict=True) for d in some
        ]
        whole = [device for _, device in chosen if not device.policy]
        added = [(d, d.share(option.capacity)) for option, d in chosen if not option.admin]
        matched, distinct = (
            [device.numa for number in under for device in picks[number][1]]
            for under in (self.matched, self.distinct)
        )
        return (
            len(whole) == len(set(whole))
            and None not in matched + distinct
            and (not matched or set.intersection(*matched))
            and sum(map(len, distinct)) == len(set().union(*distinct))
            and is_within_limits(uses, added)
        )
