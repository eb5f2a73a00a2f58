"""What a Seed's status says: which release it runs, and whether it is open to any Shoot at all."""

from moorage.api.gardener import releases
from moorage.api.gardener.seed import Seed
from moorage.api.versions import Version

GARDENLET_READY, BOOTSTRAPPED, BACKUP_READY = "GardenletReady", "Bootstrapped", "BackupBucketsReady"


def reported_release(seed: Seed) -> Version | None:
    version = Version.parse(seed.status.gardener.version)
    if version and version.major:  # a build without a version calls itself 0.0
        return max(version, releases.OLDEST)
    if seed.status.last_operation is None and seed.condition(BOOTSTRAPPED):
        return releases.LAST_WITH_BOOTSTRAPPED
    return None


def why_unusable(seed: Seed, release: Version) -> str:
    """Empty if it is usable."""
    if seed.metadata.deletion_timestamp:
        return "it is being deleted"
    if not seed.spec.settings.scheduling.visible:
        return "it is not visible"
    bootstraps = release <= releases.LAST_WITH_BOOTSTRAPPED
    needed = [GARDENLET_READY, BOOTSTRAPPED] if bootstraps else [GARDENLET_READY]
    if seed.spec.backup is not None and (
        release >= releases.BACKUP_CONDITION_REQUIRED or seed.condition(BACKUP_READY) is not None
    ):
        needed.append(BACKUP_READY)
    for condition in needed:
        if seed.condition(condition) != "True":
            return f"{condition} is not True"
    if not bootstraps and seed.status.last_operation is None:
        return "it has no lastOperation yet"
    return ""
