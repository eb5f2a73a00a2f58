"""Random pods and gangs of a few teams."""

from tests.support.builders import GROUP, HOST, apart, gang, pod, term

TEAMS = ("a", "b", "c", "free")


def cpu(manifest):
    return int(manifest["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def arrivals(rng):
    made = []
    for number in range(rng.randint(8, 22)):
        fields = {"namespace": rng.choice(TEAMS), "priority": rng.choice([0, 0, 3, 7])}
        if rng.random() < 0.5:
            made.append(pod(f"p{number}", str(rng.randint(1, 4)), **fields))
            continue
        size, name = rng.randint(2, 5), f"g{number}"
        if rng.random() < 0.2:
            fields["affinity"] = apart(term(HOST, {GROUP: name}))
        members = gang(
            name, size, str(rng.randint(1, 3)), min_member=rng.randint(2, size), **fields
        )
        if rng.random() < 0.3:
            members[1]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "4"
        made += members
    rng.shuffle(made)
    return made


def key_of(manifest):
    return "{namespace}/{name}".format(**manifest["metadata"])
