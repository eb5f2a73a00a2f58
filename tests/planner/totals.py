"""The verdicts on many seeds, and whether they are good enough."""

from collections import Counter, defaultdict

from tests.planner.generator import scenario
from tests.planner.judge import Case, Fault, verdict_on

LEAST_CHEAPEST = 0.95  # of the cases in which the engine evicts


class Totals:
    def __init__(self):
        self.cases = Counter()
        self.faults = defaultdict(list)  # the seeds of each
        self.evicting = self.cheapest = 0

    def add(self, seed):
        """The verdict, or None after an exception, which counts as a fault."""
        try:
            verdict = verdict_on(scenario(seed), seed)
        except Exception as error:
            self.faults[f"raised {error!r}"].append(seed)
            return None
        self.count(seed, verdict)
        return verdict

    def count(self, seed, verdict):
        self.cases[verdict.case] += 1
        if verdict.fault:
            self.faults[verdict.fault].append(seed)
        if verdict.outcome.victims:
            self.evicting += 1
            self.cheapest += not verdict.fault

    @property
    def passed(self):
        is_cheap = self.cheapest >= LEAST_CHEAPEST * self.evicting
        return is_cheap and self.faults.keys() <= {Fault.NOT_CHEAPEST}

    def report(self):
        judged = self.cases.total() or 1
        shares = ", ".join(f"{self.cases[case] / judged:.0%} {case}" for case in Case)
        yield f"{self.cases.total():,} clusters: {shares}."
        for fault, seeds in sorted(self.faults.items()):
            yield f"{len(seeds):,} {fault}: {' '.join(map(str, seeds))}"
        share = f" ({self.cheapest / self.evicting:.1%})" if self.evicting else ""
        yield f"It evicted in {self.evicting:,}, at the least cost in {self.cheapest:,}{share}."
        yield "Passed." if self.passed else "Failed. `--show SEED` prints a cluster."
