"""Seeded small clusters, each with one waiting gang and little room to spare.

The gang is first given seats. Running pods then fill what is left, and often the seats too.
"""

from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from tests.planner.cluster import REQUIRED_TOPOLOGY, ROLE, VOLCANO_GROUP
from tests.support import builders, native, volcano
from tests.support.builders import GPU, GROUP, HOST, ZONE, apart, near, spread, term
from tests.support.world import EPOCH

RACK = "example.com/rack"
APIS = ("scheduler-plugins", "native", "volcano", "tiers", "tiers")
GANG_PRIORITY = 100
LOWER = (0, 10, 10, 50)
SELF, LEADER, CACHE, NOISY = {"job": "g"}, {"rank": "0"}, {"app": "cache"}, {"app": "noisy"}
FAST = {"disk": "fast"}
PORT = [{"containerPort": 80, "hostPort": 80}]
# The chance of each. Those of Volcano's API are left out under the others.
FEATURES = {
    "sizes": 0.55,
    "packed": 0.4,  # many members of several sizes, whose seats leave no room at all
    "surplus": 0.25,
    "roles": 0.3,
    "subgroups": 0.35,
    "topology": 0.25,
    "selector": 0.15,
    "taint": 0.15,
    "ports": 0.1,
    "near-self": 0.08,
    "near-leader": 0.08,
    "near-running": 0.08,
    "apart-self": 0.1,
    "apart-members": 0.1,
    "apart-running": 0.1,
    "repelled": 0.08,
    "spread": 0.12,
    "limit": 0.3,
    "budgets": 0.5,
    "terminating": 0.25,
}


class Scenario(NamedTuple):
    manifests: list
    settings: dict  # for `World`
    tags: tuple = ()


def scenario(seed):
    return _Generator(seed).scenario()


class _Generator:
    def __init__(self, seed):
        self.rng = rng = Random(seed)
        self.api = rng.choice(APIS)
        self.is_volcano = self.api in ("volcano", "tiers")
        self.has = {name for name, chance in FEATURES.items() if rng.random() < chance}
        if not self.is_volcano:
            self.has -= {"roles", "subgroups"}
        if "near-self" in self.has:
            self.has -= {"near-leader", "near-running"}
        if "packed" in self.has:
            self.has -= {"surplus", "apart-self", "spread", "limit", "terminating"}
        self.resource = rng.choice((GPU, GPU, "cpu"))
        self.has_hypernodes = self.api == "volcano" or (self.is_volcano and rng.random() < 0.5)
        self.pods_have_priority = self.api != "tiers" or rng.random() < 0.7
        self.manifests = []
        nodes = rng.randint(3, 8)
        racks = rng.randint(2, min(4, nodes - 1))
        self.racks = {f"n{n}": n if n < racks else rng.randrange(racks) for n in range(nodes)}
        sizes = (6, 8, 8, 10, 12) if "packed" in self.has else (4, 6, 8, 8, 12)
        self.sizes = {name: rng.choice(sizes) for name in self.racks}
        self.seated = dict.fromkeys(self.racks, 0)
        self.fast = {name for name in self.racks if rng.random() < 0.4}
        self.tainted = {name for name in self.racks if "taint" in self.has and rng.random() < 0.4}
        self.used = self.wanted = 0  # of the gang's queue or quota

    def scenario(self):
        self._add_gang()
        self._add_running()
        self._add_nodes()
        self._add_limit()
        if "budgets" in self.has:
            allowed = {name: self.rng.choice((0, 0, 1, 1, 2)) for name in "ab"}
            self.manifests += [builders.budget({"pdb": k}, n, name=k) for k, n in allowed.items()]
        settings = {"version": "1.37"} if self.api == "native" else {}
        if self.api == "tiers":
            labels = {} if self.has_hypernodes else {"topology.node-labels": f"{RACK}, {ZONE}"}
            topology = volcano.plugin("network-topology-aware", labels)
            conf = volcano.helm("binpack", topology, actions=f"{volcano.PLACING}, preempt")
            settings["volcano"] = {"conf": conf}
            priorities = sorted({*LOWER, GANG_PRIORITY, 200})
            self.manifests += [volcano.priority_class(f"p{n}", n) for n in priorities]
        self.rng.shuffle(self.manifests)
        return Scenario(self.manifests, settings, (self.api, *sorted(self.has)))

    def _add_gang(self):
        rng, has = self.rng, self.has
        count, spec = rng.randint(6 if "packed" in has else 2, 8), {}
        minimum = max(2, count - rng.randint(1, 2)) if "surplus" in has else count
        parts = [None] * count
        if "subgroups" in has:
            size, loose = rng.choice((2, 2, 3)), rng.randint(0, 1)
            number = rng.randint(2, (8 - loose) // size)
            needed = number - ("surplus" in has)
            parts = [None] * loose + [n for n in range(number) for _ in range(size)]
            count, minimum = len(parts), max(2, loose + needed * size - rng.choice((0, 0, 1)))
            spec["subGroupPolicy"] = [self._subgroup_policy(size, needed, rng.random() < 0.7)]
        shapes = rng.sample((1, 2, 3, 4, 5, 6), rng.randint(2, 3) if "sizes" in has else 1)
        shapes = rng.sample((2, 3, 4, 5), 3) if "packed" in has else shapes
        kinds = sorted(rng.randrange(len(shapes)) for _ in range(count))
        roles = ["ps" if n < max(1, count // 3) else "worker" for n in range(count)]
        if "roles" in has:
            ps = rng.randint(1, roles.count("ps"))
            workers = rng.randint(1, min(roles.count("worker"), max(1, minimum - ps)))
            spec["minTaskMember"] = {"ps": min(ps, minimum - workers), "worker": workers}
        key = rng.choice((RACK, RACK, RACK, ZONE))
        group = self._group("g", minimum, GANG_PRIORITY, **spec)
        if "topology" in has:
            self._require(group, key)
        rules = self._member_rules(len(shapes), key)
        home = rng.choice(list(self.racks.values()))
        homes = {part: rng.choice(list(self.racks.values())) for part in parts}
        seats = []
        for number, (kind, part) in enumerate(zip(kinds, parts, strict=True)):
            labels = SELF | {"kind": str(kind)}
            labels |= LEADER if number == 0 and "near-leader" in has else {}
            labels |= {} if part is None else {"split": "yes", "part": str(part)}
            role = roles[number] if "roles" in has else None
            fields = rules(kind, number)
            self._pod(f"g-{number}", shapes[kind], GANG_PRIORITY, "g", labels, role, **fields)
            if number < minimum:
                is_together = has & {"topology", "near-self", "near-leader"}
                rack = home if is_together else None if part is None else homes[part]
                seats.append((shapes[kind], rack, fields))
        for seat in rng.sample(seats, len(seats)):
            self._seat(*seat)

    def _member_rules(self, kinds, key):
        """Gives a member's further fields, from its kind and its number."""
        rng, has = self.rng, self.has
        picky, tolerant, listening, lonely = (rng.randrange(kinds) for _ in range(4))
        narrow, other = (rng.choice((HOST, HOST, RACK)) for _ in range(2))
        beside = rng.choice((HOST, RACK, RACK, ZONE))
        spreading = spread(rng.choice((HOST, RACK, ZONE)), SELF, rng.choice((1, 1, 2)))
        avoided = SELF if rng.random() < 0.5 else None

        def fields(kind, number):
            wanted, shunned, spec = [], [], {}
            if "near-self" in has:
                wanted = [term(key, SELF)]
            elif "near-leader" in has and number:
                wanted = [term(key, LEADER)]
            elif "near-running" in has and kind == picky:
                wanted = [term(beside, CACHE)]
            if "apart-self" in has and (avoided or kind == lonely):
                shunned.append(term(HOST if avoided else narrow, avoided or {"kind": str(kind)}))
            if "apart-members" in has and kind:
                shunned.append(term(narrow, {"kind": "0"}))
            if "apart-running" in has:
                shunned.append(term(other, NOISY))
            if wanted or shunned:
                spec["affinity"] = (near(*wanted) if wanted else {}) | (
                    apart(*shunned) if shunned else {}
                )
            if "spread" in has:
                spec["topologySpreadConstraints"] = [spreading]
            if "selector" in has and kind == picky:
                spec["nodeSelector"] = FAST
            if "taint" in has and kind == tolerant:
                spec["tolerations"] = [{"key": "reserved", "operator": "Exists"}]
            if "ports" in has and kind == listening:
                spec["ports"] = PORT
            return spec

        return fields

    def _seat(self, size, rack, fields):
        """Keep room for a member. Its affinity is left to chance."""
        names = [name for name in self.racks if rack in (None, self.racks[name])]
        if self.has & {"apart-self", "spread"} or "ports" in fields:
            names = [name for name in names if not self.seated[name]] or names
        roomy = [name for name in names if self.seated[name] + size <= self.sizes[name]]
        if "packed" in self.has:
            roomy = [name for name in roomy if self.seated[name]] or roomy
        name = self.rng.choice(roomy) if roomy else min(names, key=self.seated.get)
        self.seated[name] += size
        self.wanted += size
        self.sizes[name] = max(self.sizes[name], self.seated[name])
        if "nodeSelector" in fields:
            self.fast.add(name)
        if "tolerations" not in fields:
            self.tainted.discard(name)

    def _add_running(self):
        rng, slots, is_packed = self.rng, [], "packed" in self.has
        crowding = rng.choice((0, 0, 0, 0, 0.5) if is_packed else (0, 0.5, 0.8, 1))
        for name, size in self.sizes.items():
            left = size - (0 if rng.random() < crowding else self.seated[name])
            left -= 0 if is_packed else rng.choice((0, 0, 0, 1, 2))
            for remaining in range(rng.randint(1, 2 if len(self.sizes) > 5 else 4), 0, -1):
                if left > 0:
                    slots.append((name, rng.randint(1, left) if remaining > 1 else left))
                    left -= slots[-1][1]
        rng.shuffle(slots)
        del slots[16:]
        while slots:
            count = rng.choice((1, 1, 1, 1, 2, 3, 4, 4))
            self._add_job(f"r{len(slots)}", slots[:count])
            del slots[:count]

    def _add_job(self, name, slots):
        rng, count = self.rng, len(slots)
        # Volcano's tiers have rules of their own for jobs of one priority.
        safe = 200 if self.api == "tiers" else rng.choice((GANG_PRIORITY, 200))
        priority = safe if rng.random() < 0.15 else rng.choice(LOWER)
        is_leaving = "terminating" in self.has and count == 1 and rng.random() < 0.4
        is_foreign = count == 1 and not is_leaving and rng.random() < 0.12
        priority = rng.choice(LOWER) if is_leaving else priority
        namespace = "other" if is_foreign else "default"
        minimum, spec = rng.choice((count, rng.randint(1, count))), {}
        if self.is_volcano and count == 4 and rng.random() < 0.4:
            minimum, spec = 2, {"subGroupPolicy": [self._subgroup_policy(2, 1, False)]}
        elif self.is_volcano and 1 < minimum < count and rng.random() < 0.6:
            spec = {"minTaskMember": {"ps": 1, "worker": 1}}
        is_grouped = count > 1 or self.is_volcano
        if is_grouped:
            self._group(name, minimum, priority, namespace, is_running=True, **spec)
        shared = {"pdb": rng.choice("ab")} if "budgets" in self.has and rng.random() < 0.5 else {}
        for number, (node, size) in enumerate(slots):
            labels, fields = ({}, {}) if is_leaving else self._neighbour_rules()
            labels |= shared
            if "subGroupPolicy" in spec:
                labels |= {"split": "yes", "part": str(number // 2)}
            role = ("worker" if number else "ps") if "minTaskMember" in spec else None
            fields |= {"nodeName": node, "namespace": namespace}
            group = name if is_grouped else None
            pod = self._pod(f"{name}-{number}", size, priority, group, labels, role, **fields)
            pod["status"] = {"phase": "Running"}
            if rng.random() < 0.9:
                pod["status"]["startTime"] = _ago(60 * rng.choice((1, 5, 30, 60, 61, 240, 1440)))
            if is_leaving:
                pod["metadata"]["deletionTimestamp"] = _ago(-30)
            self.used += 0 if is_foreign else size

    def _neighbour_rules(self):
        """The labels and fields by which a running pod draws members or keeps them away."""
        rng, has, labels, fields = self.rng, self.has, {}, {}
        if "near-running" in has and rng.random() < 0.35:
            labels |= CACHE
        elif "apart-running" in has and rng.random() < 0.25:
            labels |= NOISY
        if has & {"spread", "near-self"} and rng.random() < 0.12:
            labels |= SELF
        if "repelled" in has and rng.random() < 0.2:
            fields["affinity"] = apart(term(rng.choice((HOST, RACK)), SELF))
        if "ports" in has and rng.random() < 0.2:
            fields["ports"] = PORT
        return labels, fields

    def _add_nodes(self):
        for name, size in self.sizes.items():
            rack = self.racks[name]
            labels = {RACK: f"rack{rack}"} | (FAST if name in self.fast else {})
            taints = [builders.taint("reserved")] if name in self.tainted else []
            if self.resource == "cpu":
                cpu, more = size, None
            else:
                cpu, more = size * 2, {GPU: str(size)}
            options = {"zone": f"zone{rack // 2}", "labels": labels, "more": more, "taints": taints}
            self.manifests.append(builders.node(name, str(cpu), **options))
        if self.rng.random() < 0.2:
            more = {GPU: "2"} if self.resource == GPU else None
            self.manifests.append(builders.node("unlabelled", "2", more=more))
        if self.has_hypernodes:
            racks = sorted(set(self.racks.values()))
            for rack in racks:
                names = [name for name in self.racks if self.racks[name] == rack]
                self.manifests.append(_hypernode(f"rack{rack}", 1, "Node", names))
            for zone in sorted({rack // 2 for rack in racks}):
                names = [f"rack{rack}" for rack in racks if rack // 2 == zone]
                self.manifests.append(_hypernode(f"zone{zone}", 2, "HyperNode", names))

    def _add_limit(self):
        limit = None
        if "limit" in self.has:
            limit = {self.resource: str(self.used + self.rng.randint(0, self.wanted + 2))}
        if self.is_volcano:
            capability = {"capability": limit} if limit else {}
            self.manifests += [volcano.queue("q-default", **capability), volcano.queue("q-other")]
        elif limit:
            # With no `min` of its own, the gang may always evict lower priorities in its namespace.
            lender = builders.quota("idle", {"cpu": "1000", GPU: "1000"}, name="lender")
            self.manifests += [builders.quota("default", max=limit), lender]

    def _group(self, name, minimum, priority, namespace="default", *, is_running=False, **spec):
        if self.is_volcano:
            spec |= {"priorityClassName": f"p{priority}"} if self.api == "tiers" else {}
            group = volcano.group(
                name, minimum, namespace=namespace, queue=f"q-{namespace}", **spec
            )
            group |= {"status": {"phase": "Running"}} if is_running else {}
        elif self.api == "native":
            group = native.native_group(name, minimum, mode="all", priority=priority)
        else:
            group = builders.pod_group(name, minimum)
        self.manifests.append(group)
        return group

    def _require(self, group, key):
        if self.api == "scheduler-plugins" or self.rng.random() < 0.25:
            group["metadata"]["annotations"] = {REQUIRED_TOPOLOGY: key}
        elif self.api == "native":
            group["spec"]["schedulingConstraints"] = {"topology": [{"key": key}]}
        else:
            group["spec"]["networkTopology"] = self._network_topology(key)

    def _network_topology(self, key):
        if self.has_hypernodes:
            return {"mode": "hard", "highestTierAllowed": 1 if key == RACK else 2}
        return {"mode": "hard", "highestTierName": key}

    def _subgroup_policy(self, size, needed, in_one_rack):
        return {
            "name": "part",
            "labelSelector": {"matchLabels": {"split": "yes"}},
            "matchLabelKeys": ["part"],
            "subGroupSize": size,
            "minSubGroups": needed,
        } | ({"networkTopology": self._network_topology(RACK)} if in_one_rack else {})

    def _pod(self, name, size, priority, group, labels, role, ports=None, **spec):
        annotations = {ROLE: role} if role else {}
        if group and self.is_volcano:
            annotations[VOLCANO_GROUP] = group
        elif group and self.api == "native":
            spec["schedulingGroup"] = {"podGroupName": group}
        elif group:
            labels = labels | {GROUP: group}
        spec |= {"schedulerName": "volcano"} if self.api == "tiers" else {}
        spec["priority"] = priority if self.pods_have_priority else 0
        cpu, more = size, None
        if self.resource == GPU:
            cpu, more = min(size * 2, size + 2), {GPU: str(size)}
        pod = builders.pod(
            name, str(cpu), more=more, labels=labels, annotations=annotations, **spec
        )
        pod["spec"]["containers"][0] |= {"ports": ports} if ports else {}
        self.manifests.append(pod)
        return pod


def _ago(seconds):
    return datetime.fromtimestamp(EPOCH - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _hypernode(name, tier, of, names):
    members = [{"type": of, "selector": {"exactMatch": {"name": each}}} for each in names]
    kind = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
    return kind | {"metadata": {"name": name}, "spec": {"tier": tier, "members": members}}
