"""From a gang and its waiting members to what the planner must find."""

from collections.abc import Sequence

from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.profile import Profile
from moorage.engine.gangs.demand import Demand
from moorage.engine.gangs.model import Gang


def demand_of(gang: Gang, members: Sequence[PodInfo], profile: Profile, need: int = 0) -> Demand:
    """`need` stands in for the number of members that the gang itself is missing."""
    return Demand(
        f"gang {gang.name}",
        need or gang.missing or 0,
        members,
        missing_by_role=gang.missing_by_part,
        locality=profile.topology.locality(members[0]) if profile.topology else None,
    )
