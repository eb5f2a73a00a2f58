"""Which RBAC permissions a native configuration needs, and no more."""

from moorage.api.versions import Version
from moorage.config.controllers import chosen_controllers
from moorage.config.model import Configuration
from moorage.permissions.controllers import for_controller
from moorage.permissions.process import for_election, for_serving
from moorage.permissions.rules import Permission
from moorage.permissions.scheduler import for_recent_use, for_scheduler


def required_permissions(
    configuration: Configuration, server: Version | None = None
) -> list[Permission]:
    """One that several components need is listed for each, with its reason.

    With no `server` version, they are enough for any. What a user's own controller reads and
    writes is not known here, apart from its events.
    """
    scheduler, shadow = configuration.scheduler, configuration.shadow.enabled
    features = configuration.features(server)
    work = (
        for_scheduler(scheduler, features, shadow=shadow, any_version=server is None)
        if scheduler.enabled
        else []
    )
    if scheduler.enabled and scheduler.queues:
        work += for_recent_use(configuration.leader_election)
    for choice in chosen_controllers(configuration):
        work += for_controller(choice)
    if configuration.dry_run or shadow:
        work = [each for each in work if each.is_read]
    else:
        work += for_election(configuration.leader_election)
    return work + for_serving(configuration.serving)
