"""The command line of Gardener's scheduler."""

from typing import get_args

from moorage.compat.flags import FILE, Flag, FlagSet, one_of
from moorage.compat.shadow_flags import SHADOW_FLAGS
from moorage.compat.startup import VERSION_FLAG
from moorage.controllers.shoot.settings import Rules

PROGRAM = "gardener-scheduler"

FLAGS = FlagSet(
    f"moorage {PROGRAM}",
    "Give each Shoot a Seed, in place of Gardener's scheduler. Credentials come from $KUBECONFIG, "
    "or else the file's clientConnection.kubeconfig, or else the pod's service account.",
    {
        "Flags": [
            Flag("config", FILE, "", "A SchedulerConfiguration. Required."),
            Flag(
                "rules",
                one_of(*get_args(Rules)),
                "auto",
                "Which Gardener to follow where its releases disagree. "
                "With auto, the release that each Seed reports.",
            ),
            *SHADOW_FLAGS,
            VERSION_FLAG,
        ]
    },
)
