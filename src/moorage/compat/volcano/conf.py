"""What a Volcano conf file means to the commands that take any configuration."""

from typing import Any

from moorage.compat.flags import Warn
from moorage.config.job_profiles import JobProfiles
from moorage.config.model import API_VERSION, KIND, Configuration, SchedulerSettings
from moorage.config.volcano import VolcanoSettings
from moorage.config.volcano_file import decode_conf
from moorage.controllers.settings import ControllersSettings
from moorage.custom.catalogue import Catalogue
from moorage.engine import Cluster


def translate(document: Any, source: str, warn: Warn, plugins_dir: str = "") -> Configuration:
    conf = decode_conf(document, source, warn)
    settings = VolcanoSettings(conf=conf, oversubscription=True, other_sources=())  # as the drop-in
    profiles = JobProfiles(settings, Cluster(), Catalogue(plugins_dir))
    for warning in profiles.build(settings.conf, source).warnings:
        warn(warning)
    scheduler = SchedulerSettings(profiles=(), volcano=settings, plugins_dir=plugins_dir)
    return Configuration(
        API_VERSION, KIND, scheduler=scheduler, controllers=ControllersSettings(run=())
    )
