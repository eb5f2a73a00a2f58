"""Finding, or installing from conda-forge, the programs of a control plane."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from moorage.errors import UserError
from moorage.sandbox.blocking import run_blocking

DEFAULT_VERSION = "1.34.3"
ASSETS_VARIABLE = "KUBEBUILDER_ASSETS"

_ETCD_SPEC = "etcd>=3.4.16,<3.7"
_PROMETHEUS_SPEC = "prometheus>=2.34"
_HELM_SPEC = "kubernetes-helm>=3.14,<5"
_ESSENTIAL = ("etcd", "kube-apiserver")
_DOWNLOAD_SECONDS = 900
_OWN_COPY = f"set {ASSETS_VARIABLE} to a folder that holds etcd and kube-apiserver"


class BinariesUnavailable(UserError):
    """The sandbox cannot run on this machine."""


@dataclass(frozen=True)
class Binaries:
    folder: Path

    def path(self, program: str) -> Path:
        path = self.folder / program
        if not (path.is_file() and os.access(path, os.X_OK)):
            raise BinariesUnavailable(
                f"{self.folder} has no executable {program}; put one there, "
                f"or unset {ASSETS_VARIABLE} and remove the folder if it is moorage's cache"
            )
        return path

    @property
    def kubectl(self) -> Path:
        return self.path("kubectl")

    @property
    def kube_scheduler(self) -> Path:
        return self.path("kube-scheduler")


def find_binaries(
    version: str | None = None, *, on_download: Callable[[str], object] | None = None
) -> Binaries:
    """Return the programs of a Kubernetes version, such as "1.29" or "1.34.3".

    KUBEBUILDER_ASSETS stands in for the default version only. `on_download` is told the
    version before a download starts.
    """
    assets = os.environ.get(ASSETS_VARIABLE)
    if version is None and assets:
        binaries = Binaries(Path(assets).absolute())
    else:
        binaries = Binaries(_installed(version or DEFAULT_VERSION, on_download) / "bin")
    for program in _ESSENTIAL:
        binaries.path(program)
    return binaries


def find_prometheus() -> Binaries:
    return _find_tool("Prometheus", "prometheus", _PROMETHEUS_SPEC)


def find_helm() -> Binaries:
    return _find_tool("Helm", "helm", _HELM_SPEC)


def cache_folder() -> Path:
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or default).expanduser().absolute() / "moorage"


def _find_tool(title: str, program: str, spec: str) -> Binaries:
    """Return the folder of `program`: KUBEBUILDER_ASSETS if it is there, or else the cache."""
    assets = os.environ.get(ASSETS_VARIABLE)
    if assets and Path(assets, program).is_file():
        return Binaries(Path(assets).absolute())
    own_copy = f"put {program} in the folder that {ASSETS_VARIABLE} names"
    download = partial(_install_packages, title, [spec], own_copy)
    return Binaries(_cached(program, download, own_copy) / "bin")


def _installed(version: str, on_download: Callable[[str], object] | None) -> Path:
    if not re.fullmatch(r"1\.[0-9]{1,3}(\.[0-9]{1,3})?", version):
        raise UserError(f'"{version}" is not a Kubernetes version; write one like 1.29 or 1.34.3')

    async def download(prefix: Path) -> None:
        if on_download:
            on_download(version)
        await _download(version, prefix)

    return _cached(f"kubernetes-{version}", download, _OWN_COPY)


def _cached(
    name: str, download: Callable[[Path], Coroutine[Any, Any, None]], own_copy: str
) -> Path:
    prefix = cache_folder() / name
    if prefix.exists():
        return prefix
    # The prefix only ever appears by a rename, so one that exists is complete.
    unfinished = prefix.with_name(f"{prefix.name}.partial")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not prefix.exists():
                shutil.rmtree(unfinished, ignore_errors=True)
                run_blocking(download(unfinished))
                unfinished.rename(prefix)
    except OSError as error:
        raise BinariesUnavailable(
            f"cannot install {name} in {prefix.parent}: {error.strerror}; "
            f"set XDG_CACHE_HOME to a writable folder, or {own_copy}"
        ) from error
    return prefix


async def _download(version: str, prefix: Path) -> None:
    specs = [f"kubernetes-server={version}", f"kubernetes-client={version}", _ETCD_SPEC]
    await _install_packages(f"Kubernetes {version}", specs, _OWN_COPY, prefix)


async def _install_packages(title: str, specs: list[str], own_copy: str, prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise BinariesUnavailable(
            f"the sandbox downloads {title} with py-rattler, which is not installed; "
            f"run `pip install py-rattler` (the `sandbox` extra), or {own_copy}"
        ) from error
    try:
        async with asyncio.timeout(_DOWNLOAD_SECONDS):
            records = await rattler.solve(
                ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
            )
            await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise BinariesUnavailable(
            f"cannot get {title} from conda-forge ({cause}); "
            f"check the version and the network, or {own_copy}"
        ) from error
