"""Everything but the Shoots that a choice depends on, as it stands now."""

from dataclasses import dataclass
from typing import Any

from moorage.api.access import scheduler_lacks
from moorage.api.gardener import releases
from moorage.api.gardener.common import SeedSelector
from moorage.api.gardener.profiles import (
    CLOUD_PROFILE,
    NAMESPACED_CLOUD_PROFILE,
    PROJECT,
    REGION_CONFIG,
    CloudProfile,
    NamespacedCloudProfile,
    Project,
    RegionConfig,
)
from moorage.api.gardener.seed import SEED, Seed
from moorage.api.gardener.shoot import Shoot
from moorage.api.meta import Kind
from moorage.api.versions import Version
from moorage.controllers.shoot.readiness import reported_release, why_unusable
from moorage.controllers.shoot.reading import Document, Malformed, read
from moorage.controllers.shoot.refusal import Refusal
from moorage.controllers.shoot.settings import ShootArgs

MODELS: dict[Kind[Any], type[Any]] = {
    SEED: Seed,
    CLOUD_PROFILE: CloudProfile,
    NAMESPACED_CLOUD_PROFILE: NamespacedCloudProfile,
    PROJECT: Project,
    REGION_CONFIG: RegionConfig,
}


@dataclass(frozen=True)
class Profile:
    kind: str
    name: str
    seed_selector: SeedSelector | None

    def __str__(self) -> str:
        return f'{self.kind} "{self.name}"'


class Garden:
    def __init__(self, args: ShootArgs) -> None:
        self.args = args
        self.usable: dict[str, Seed] = {}
        self.unusable: dict[str, str] = {}  # to the reason
        self.malformed_seeds: dict[str, str] = {}  # to the fault; they are unusable too
        self.forbidden: set[Kind[Any]] = set()
        self._reported: dict[str, Version] = {}  # by Seed
        self._newest: Version | None = None  # of those; found when asked for
        self._objects: dict[Kind[Any], dict[str, Any]] = {kind: {} for kind in MODELS}
        self._project_names: dict[str, str] | None = None  # by namespace; made when asked for

    @property
    def kinds(self) -> list[Kind[Any]]:
        """Those that these settings read, besides Shoots."""
        if self.args.old_rules:
            return [SEED, CLOUD_PROFILE]
        by_distance = self.args.strategy == "MinimalDistance"
        return [kind for kind in MODELS if by_distance or kind is not REGION_CONFIG]

    @property
    def release(self) -> Version:
        """The newest that a Seed reports. Gardener's API server is at least as new."""
        if self._newest is None:
            self._newest = max(self._reported.values(), default=releases.NEWEST)
        return self.args.release or self._newest

    def release_of(self, seed: Seed) -> Version:
        """Its own if it reports one, so that a Seed's wrong report misleads about no other."""
        return self.args.release or self._reported.get(seed.metadata.name) or self.release

    def require(self, kind: Kind[Any]) -> None:
        """Hold a Shoot whose Seed depends on a kind that the role hides."""
        if kind in self.forbidden:
            raise Refusal(scheduler_lacks([kind]))

    def get(self, kind: Kind[Any], key: str) -> Any:
        """The object, `Malformed`, or None."""
        return self._objects[kind].get(key)

    def observe(self, kind: Kind[Any], key: str, document: Document | None) -> bool:
        """Take an object, or None for its deletion. Say if that could change any choice."""
        new = None if document is None else read(document, MODELS[kind])
        if new == self.get(kind, key):
            return False
        if new is None:
            del self._objects[kind][key]
        else:
            self._objects[kind][key] = new
        if kind is SEED:
            self._sort_seed(key, new)
        elif kind is PROJECT:
            self._project_names = None
        return True

    def profile_of(self, shoot: Shoot) -> Profile:
        kind, name = CLOUD_PROFILE.name, shoot.spec.cloud_profile_name
        field = "spec.cloudProfileName"
        if not self.args.old_rules and (reference := shoot.spec.cloud_profile):
            kind, name, field = reference.kind or kind, reference.name, "spec.cloudProfile.name"
        if not name:
            raise Refusal(f"it names no profile; set {field}")
        if kind == CLOUD_PROFILE.name:
            return Profile(kind, name, self._needed(CLOUD_PROFILE, name).spec.seed_selector)
        if kind != NAMESPACED_CLOUD_PROFILE.name:
            raise Refusal(
                f'spec.cloudProfile.kind: "{kind}" is not a kind of profile; '
                f"use {CLOUD_PROFILE.name} or {NAMESPACED_CLOUD_PROFILE.name}"
            )
        self.require(NAMESPACED_CLOUD_PROFILE)
        own = self._needed(NAMESPACED_CLOUD_PROFILE, f"{shoot.metadata.namespace}/{name}")
        merged, parent = own.status.cloud_profile_spec, own.spec.parent.name
        # Until its controller has merged it, the parent says what its selector is going to be.
        if merged is None and self.get(CLOUD_PROFILE, parent):
            merged = self._needed(CLOUD_PROFILE, parent).spec
        return Profile(kind, name, merged.seed_selector if merged else None)

    def project_of(self, shoot: Shoot) -> str:
        self.require(PROJECT)
        if self._project_names is None:
            self._project_names = {
                project.spec.namespace: name
                for name, project in sorted(self._objects[PROJECT].items(), reverse=True)
                if isinstance(project, Project)
            }
        namespace = shoot.metadata.namespace
        if namespace not in self._project_names:
            raise Refusal(
                f'its domain needs a Project, and none has spec.namespace "{namespace}"; create one'
            )
        return self._project_names[namespace]

    def region_config(self, profile: Profile) -> tuple[str, RegionConfig] | None:
        """The first by name that lists the profile, with its key."""
        matching = {
            key: config
            for key, config in self._objects[REGION_CONFIG].items()
            if isinstance(config, RegionConfig) and profile.name in config.profiles
        }
        return (min(matching), matching[min(matching)]) if matching else None

    def _needed(self, kind: Kind[Any], key: str) -> Any:
        found = self.get(kind, key)
        if found is None:
            raise Refusal(f'{kind.name} "{key}" does not exist; create it, or name another')
        if isinstance(found, Malformed):
            raise Refusal(f'{kind.name} "{key}" is malformed: {found.fault}')
        return found

    def _sort_seed(self, name: str, seed: Seed | Malformed | None) -> None:
        self.usable.pop(name, None)
        self.unusable.pop(name, None)
        self.malformed_seeds.pop(name, None)
        self._reported.pop(name, None)
        self._newest = None
        if seed is None:
            return
        if isinstance(seed, Malformed):
            self.unusable[name], self.malformed_seeds[name] = "it is malformed", seed.fault
            return
        if reported := reported_release(seed):
            self._reported[name] = reported
        if reason := why_unusable(seed, self.args.release or reported or releases.NEWEST):
            self.unusable[name] = reason
        else:
            self.usable[name] = seed
