"""The flags with which a drop-in runs beside the program that it would replace."""

from moorage.compat.flags import BOOLEAN, FILE, Flag

SHADOW_FLAGS = [
    Flag("shadow", BOOLEAN, False, "Only compare decisions with the running scheduler's."),
    Flag("shadow-report", FILE, "", "Add each difference to this file, as a line of JSON."),
]
# A controller's work cannot be told from the objects, so there is nothing to compare.
CONTROLLER_SHADOW_FLAG = Flag(
    "shadow", BOOLEAN, False, "Log each write instead of sending it, and take no Lease."
)
