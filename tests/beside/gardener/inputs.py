"""A seeded garden that Gardener's API server accepts, and Shoots to place in it."""

from moorage.api.gardener.common import API_VERSION
from moorage.api.gardener.seed import EMERGENCY_STOP
from tests.controllers.shoot.objects import NAMESPACE, merged, region_config

PROVIDERS = ("aws", "gcp")
SEED_REGIONS = ("eu-west-1", "eu-central-1", "us-east-1", "asia1")
REGIONS = (*SEED_REGIONS, "eu-north-1", "ap-southeast-2")
ZONES = ("a", "b", "c", "d")
DOMAINS = ("one.example", "two.example")
TAINTS = ({"key": "team"}, {"key": "stage", "value": "live"}, {"key": "stage", "value": "test"})
KUBERNETES = "1.33.1"
SECRET = {"apiVersion": "v1", "kind": "Secret", "name": "credentials", "namespace": "garden"}
RANGES = {"nodes": "10.250.0.0/16", "pods": "100.96.0.0/11", "services": "100.64.0.0/13"}
V6_RANGES = {"nodes": "2001:db8:1::/48", "pods": "2001:db8:2::/48", "services": "2001:db8:3::/108"}


def _object(kind, name, namespace=None, api_version=API_VERSION, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def surroundings():
    """All that Seeds and Shoots refer to, in an order in which it can be created."""
    for name in ("garden", NAMESPACE):
        yield _object("Namespace", name, api_version="v1")
    yield _object("Secret", SECRET["name"], "garden", "v1")
    kinds = ("Infrastructure", "ControlPlane", "Worker", "DNSRecord", "BackupBucket", "BackupEntry")
    resources = [{"kind": kind, "type": type} for kind in kinds for type in PROVIDERS]
    resources += [
        {"kind": "Network", "type": "calico"},
        {"kind": "OperatingSystemConfig", "type": "linux"},
    ]
    yield _object("ControllerRegistration", "extensions", spec={"resources": resources})
    allowed = [{"key": "team"}, {"key": "stage"}]
    project = {"namespace": NAMESPACE, "tolerations": {"whitelist": allowed}}
    yield _object("Project", "dev", spec=project)
    selectors = {
        "plain": None,
        "any": {"providerTypes": ["*"]},
        "gold": {"matchLabels": {"tier": "gold"}, "providerTypes": list(PROVIDERS)},
    }
    for type in PROVIDERS:
        yield _object("Secret", type, NAMESPACE, "v1")
        yield _object(
            "CredentialsBinding",
            type,
            NAMESPACE,
            "security.gardener.cloud/v1alpha1",
            provider={"type": type},
            credentialsRef=SECRET | {"name": type, "namespace": NAMESPACE},
        )
        for name, selector in selectors.items():
            yield _object("CloudProfile", f"{type}-{name}", spec=_profile(type, selector))
        parent = {"parent": {"kind": "CloudProfile", "name": f"{type}-gold"}}
        status = {"cloudProfileSpec": _profile(type, selectors["gold"])}
        yield _object(
            "NamespacedCloudProfile", f"{type}-own", NAMESPACE, spec=parent, status=status
        )
    distances = {
        "eu-north-1": "{us-east-1: 5, asia1: 5, eu-west-1: 20}",
        "eu-west-1": "{eu-west-1: 30, eu-central-1: 10}",
        "asia1": "{nowhere: 1}",
    }
    yield region_config(distances, profiles="aws-plain, aws-any, gcp-own")
    yield from _policy()


def _profile(type, seed_selector):
    image = {"version": "1.0.0", "cri": [{"name": "containerd"}], "architectures": ["amd64"]}
    machine = {"name": "large", "cpu": "4", "gpu": "0", "memory": "16Gi"}
    region = {"zones": [{"name": zone} for zone in ZONES], "accessRestrictions": [{"name": "eu"}]}
    return {
        "type": type,
        "kubernetes": {"versions": [{"version": KUBERNETES}]},
        "machineImages": [{"name": "linux", "versions": [image]}],
        "machineTypes": [machine | {"usable": True, "architecture": "amd64"}],
        "regions": [region | {"name": name} for name in REGIONS],
        "seedSelector": seed_selector,
    }


def _policy():
    """An operator's rule that no scheduler can see: audited Shoots stay off every third Seed."""
    group, name = "admissionregistration.k8s.io/v1", "audited"
    rule = {
        "apiGroups": ["core.gardener.cloud"],
        "apiVersions": ["*"],
        "operations": ["UPDATE"],
        "resources": ["shoots/binding"],
    }
    validation = {
        "expression": "!('audited' in object.metadata.labels)"
        " || int(object.spec.seedName.split('-')[1]) % 3 != 0",
        "messageExpression": "object.spec.seedName + ' is not audited'",
        "reason": "Forbidden",
    }
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    yield _object("ValidatingAdmissionPolicy", name, api_version=group, spec=spec)
    spec = {"policyName": name, "validationActions": ["Deny"]}
    yield _object("ValidatingAdmissionPolicyBinding", name, api_version=group, spec=spec)


def plain_seed(name, type):
    def domain(name):
        return {"type": type, "domain": name, "credentialsRef": SECRET}

    spec = {
        "provider": {"type": type, "region": SEED_REGIONS[0], "zones": list(ZONES[:3])},
        "ingress": {"domain": f"{name}.ingress.example", "controller": {"kind": "nginx"}},
        "dns": {
            "provider": {"type": type, "credentialsRef": SECRET},
            "internal": domain("internal.example"),
            "defaults": [domain(each) for each in DOMAINS],
        },
        "networks": {"nodes": "10.0.0.0/16", "pods": "10.1.0.0/16", "services": "10.2.0.0/16"},
    }
    return merged(_object("Seed", name, spec=spec), {"metadata": {"labels": {"name": name}}})


def seed(random, number, load):
    """With its status. `load` is how many Shoots it is going to have."""
    type = random.choice(PROVIDERS)
    made = plain_seed(f"host-{number}", type)
    meta, spec = made["metadata"], made["spec"]

    def chance(percent):
        return random.randrange(100) < percent

    meta["labels"]["tier"] = random.choice(("gold", "silver"))
    spec["provider"]["region"] = random.choice(SEED_REGIONS)
    spec["provider"]["zones"] = sorted(random.sample(ZONES, random.choice((1, 2, 3, 3))))
    spec["dns"]["defaults"] = random.sample(spec["dns"]["defaults"], random.choice((1, 2)))
    spec["settings"] = {"scheduling": {"visible": not chance(5)}}
    if chance(35):
        spec["settings"]["zoneSelection"] = {"mode": random.choice(("Prefer", "Enforce"))}
    if chance(20):
        spec["taints"] = [random.choice(TAINTS)]
    if chance(50):
        spec["accessRestrictions"] = [{"name": "eu"}]
    if chance(15):
        spec["networks"] = V6_RANGES | {"ipFamilies": ["IPv6"]}
    elif chance(70):
        pods = random.choice(("100.96.0.0/11", "10.250.0.0/15"))  # the second is on Shoots' nodes
        spec["networks"]["shootDefaults"] = {"pods": pods, "services": RANGES["services"]}
    if chance(5):
        meta["annotations"] = {EMERGENCY_STOP: "true"}
    healthy = {"GardenletReady": not chance(5)}
    if chance(40):
        spec["backup"] = {"provider": type, "credentialsRef": SECRET}
        healthy |= {} if chance(10) else {"BackupBucketsReady": not chance(10)}
    status = {"conditions": [{"type": t, "status": str(ok)} for t, ok in healthy.items()]}
    if not chance(5):
        status["lastOperation"] = {"type": "Reconcile", "state": "Succeeded"}
    if chance(50):
        status["allocatable"] = {"shoots": str(load + random.choice((0, 1, 3, 8)))}
    return made | {"status": status}


def plain_shoot(name, type):
    machine = {"type": "large", "image": {"name": "linux", "version": "1.0.0"}}
    worker = {"name": "pool", "minimum": 4, "maximum": 8, "machine": machine, "zones": ["a"]}
    spec = {
        "cloudProfile": {"kind": "CloudProfile", "name": f"{type}-any"},
        "credentialsBindingName": type,
        "region": REGIONS[0],
        "provider": {"type": type, "workers": [worker]},
        "kubernetes": {"version": KUBERNETES},
        "networking": RANGES | {"type": "calico"},
    }
    confirmed = {"annotations": {"confirmation.gardener.cloud/deletion": "true"}}
    return merged(_object("Shoot", name, NAMESPACE, spec=spec), {"metadata": confirmed})


def shoot(random, number):
    type, name = random.choice(PROVIDERS), f"s{number}"
    made = plain_shoot(name, type)
    spec = made["spec"]

    def chance(percent):
        return random.randrange(100) < percent

    profile = random.choice(("plain", "plain", "any", "any", "gold", "own"))
    kind = "NamespacedCloudProfile" if profile == "own" else "CloudProfile"
    spec["cloudProfile"] = {"kind": kind, "name": f"{type}-{profile}"}
    spec["region"] = random.choice(REGIONS if chance(40) else SEED_REGIONS)
    spec["purpose"] = random.choice(("evaluation", "production", "development", "testing"))
    spec["provider"]["workers"][0]["zones"] = sorted(random.sample(ZONES, random.choice((1, 2))))
    if chance(25):
        made["metadata"]["labels"] = {"audited": "true"}
    if chance(20):
        test = {"key": "tier", "operator": random.choice(("In", "NotIn")), "values": ["gold"]}
        spec["seedSelector"] = {"matchExpressions": [test]}
    if chance(40):
        spec["tolerations"] = [TAINTS[0], random.choice(TAINTS[1:])][: random.choice((1, 2))]
    if chance(15):
        spec["accessRestrictions"] = [{"name": "eu"}]
    if chance(25):
        tolerance = {"type": random.choice(("node", "zone"))}
        spec["controlPlane"] = {"highAvailability": {"failureTolerance": tolerance}}
    if chance(30):
        under = random.choice((*DOMAINS, "own.example"))
        spec["dns"] = {"domain": f"{name}.{'other' if chance(15) else 'dev'}.{under}"}
    networking = random.choices(
        (
            {},
            {"pods": None, "services": None},
            {"nodes": "10.0.0.0/16", "pods": "10.1.0.0/16"},
            {"nodes": "242.0.0.0/16"},
            V6_RANGES | {"ipFamilies": ["IPv6"]},
            {"nodes": None, "pods": None, "services": None, "ipFamilies": ["IPv6"]},
        ),
        (45, 25, 12, 3, 10, 5),
    )[0]
    spec["networking"] = merged(spec["networking"], networking)
    if chance(10):
        del spec["provider"]["workers"], spec["credentialsBindingName"], spec["networking"]
    return made
