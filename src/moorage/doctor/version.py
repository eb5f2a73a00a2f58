"""Whether the server's release is one that moorage supports, and whose rules it would follow."""

from moorage.api.versions import NEWEST, OLDEST, ServerVersion, Version
from moorage.config.model import Configuration
from moorage.doctor.report import Finding, Outcome

OLDEST_TESTED = Version(1, 29)


def check_version(server: ServerVersion, configuration: Configuration) -> Outcome:
    release = server.release
    rules = configuration.features(release).version
    summary = f"Kubernetes {server.git_version}, with the rules of {rules}"
    problem, fix = (
        f"moorage supports {OLDEST_TESTED} to {NEWEST}, and ",
        "try it with --shadow first",
    )
    if release is None:
        problem += "that version cannot be read"
    elif release < OLDEST_TESTED:
        problem += "this server is older"
    elif release > NEWEST:
        problem += "this server is newer"
    elif rules > max(release, OLDEST):
        problem = f"emulatedVersion is {rules}, and the server behaves as {release}"
        fix = "remove it, or lower it"
    else:
        return Outcome(summary)
    return Outcome(summary, [Finding("warning", problem, fix)])
