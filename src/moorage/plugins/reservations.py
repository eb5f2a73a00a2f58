"""Lets pods outside gangs reserve room as gangs do, and reads the limits of Jobs."""

from moorage.api.job import JOB
from moorage.engine.framework.plugin import Plugin


class Reservations(Plugin):
    """The engine does the work. Such pods follow the arguments of their profile's Coscheduling."""

    reads = (JOB,)
