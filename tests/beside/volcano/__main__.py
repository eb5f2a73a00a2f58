"""Runs Volcano's own e2e suites against moorage, or against vc-scheduler with `--real`.

    python -m tests.beside.volcano --source CHECKOUT --programs FOLDER --out FOLDER SUITE...

Each spec runs alone, and a cluster is replaced after a failure, so none spoils another. The
folder `--out` gets the logs of each failure, and a run with the same folder repeats no pass.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import sys
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.beside.volcano.cluster import Setup, volcano_cluster

# Kubernetes' own specs, which come with its framework, and those that run programs in pods.
LEFT_OUT = r"\[sig-|Volume Binding Test"
_PASSED = "passed.txt"
_NOT_RUN = ("skipped", "pending")


async def ginkgo(setup, kubeconfig, *flags):
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        process = await asyncio.create_subprocess_exec(
            setup.programs / f"{setup.suite}.test",
            f"--ginkgo.json-report={report}",
            "--ginkgo.no-color",
            *flags,
            cwd=folder,
            env=os.environ | {"KUBECONFIG": str(kubeconfig)},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        assert report.exists(), output.decode()[-2000:]
        reports = json.loads(report.read_text())[0]["SpecReports"]
    return [r for r in reports if r["LeafNodeType"] == "It" and r["State"] not in _NOT_RUN], output


def name_of(report):
    return " ".join([*report["ContainerHierarchyTexts"], report["LeafNodeText"]])


async def work(setup, options, todo, outcomes):
    passed = set((options.out / _PASSED).read_text().splitlines())
    while todo.get("names", True):
        async with volcano_cluster(setup) as sandbox:
            flags = [
                "--ginkgo.dry-run",
                f"--ginkgo.skip={LEFT_OUT}",
                f"--ginkgo.focus={options.focus}",
            ]
            listed, _ = await ginkgo(setup, sandbox.kubeconfig, *flags)
            names = todo.setdefault(
                "names", deque(n for n in dict.fromkeys(map(name_of, listed)) if n not in passed)
            )
            while names and await run_spec(setup, options, sandbox, names.popleft(), outcomes):
                pass


async def run_spec(setup, options, sandbox, name, outcomes):
    """Whether the cluster is fit for another."""
    focus = re.sub(r"([^\w ])", r"\\\1", name) + "$"
    flags = [f"--ginkgo.focus={focus}", f"--ginkgo.timeout={options.seconds}s"]
    reports, output = await ginkgo(setup, sandbox.kubeconfig, *flags, "--ginkgo.grace-period=2s")
    for report in reports:
        state, seconds = report["State"], report["RunTime"] / 1e9
        outcomes[state] += 1
        why = report.get("Failure", {}).get("Message", "").replace("\n", " ")[:300]
        print(f"{state}\t{seconds:.0f}s\t{setup.suite}\t{name}\t{why}", flush=True)
    if not reports:
        outcomes["skipped"] += 1
        print(f"skipped\t\t{setup.suite}\t{name}", flush=True)
    if all(report["State"] == "passed" for report in reports):
        with (options.out / _PASSED).open("a") as file:
            print(name, file=file)
        return True
    logs = options.out / re.sub(r"\W+", "-", name)[:200]
    logs.mkdir(parents=True, exist_ok=True)
    (logs / "spec.log").write_bytes(output)
    for log in sandbox.folder.rglob("*.log"):
        shutil.copy(log, logs)
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+")
    for name in ("source", "programs", "out"):
        parser.add_argument(f"--{name}", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--focus", default=".", help="a regular expression for the specs' names")
    parser.add_argument("--clusters", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=420, help="the limit for each spec")
    options, outcomes = parser.parse_args(), Counter()
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / _PASSED).touch()
    with ThreadPoolExecutor(options.clusters) as pool:
        runs = []
        for suite in options.suites:
            setup, todo = Setup(options.source, options.programs, suite, options.real), {}
            for _ in range(options.clusters):
                runs.append(pool.submit(asyncio.run, work(setup, options, todo, outcomes)))
        for run in runs:
            run.result()
    print(dict(outcomes))
    sys.exit(bool(outcomes.keys() - {"passed", "skipped"}))


main()
