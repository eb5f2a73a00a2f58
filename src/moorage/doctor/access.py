"""Whether an account has the permissions that a configuration needs."""

import asyncio

from moorage.doctor.account import Account
from moorage.doctor.report import Finding, Outcome
from moorage.doctor.served import Served
from moorage.kube.client import Client
from moorage.kube.errors import Forbidden
from moorage.permissions.rules import Permission

_REVIEWS_AT_ONCE = 8


async def check_access(
    client: Client, served: Served, needs: list[Permission], account: Account | None
) -> Outcome:
    """With no account, the caller's. A resource that is not served needs no permission."""
    account = account or await Account.of_caller(client)
    ways = {need: [way for way in (need, *need.instead) if await served.has(way)] for need in needs}
    questions = {str(way): way for each in ways.values() for way in each}
    try:
        allowed = await _ask(client, account, questions)
    except Forbidden as error:
        fix = "run this as an administrator, or with the account's own kubeconfig"
        return Outcome("not known", [Finding("failure", str(error), fix)])
    asked = [each for each in ways.values() if each]
    missing = [each[0] for each in asked if not any(str(way) in allowed for way in each)]
    total, lacking = len({str(each[0]) for each in asked}), len(set(map(str, missing)))
    summary = f"{account.username or 'the caller'} has {total - lacking} of {total}"
    return Outcome(summary, _findings(missing), account.grant(missing))


async def _ask(client: Client, account: Account, questions: dict[str, Permission]) -> set[str]:
    allowed, waiting = set(), iter(questions.items())

    async def work() -> None:
        for text, permission in waiting:
            if await account.may(client, permission):
                allowed.add(text)

    workers = (work() for _ in range(_REVIEWS_AT_ONCE))
    for error in filter(None, await asyncio.gather(*workers, return_exceptions=True)):
        raise error
    return allowed


def _findings(missing: list[Permission]) -> list[Finding]:
    """One for each purpose, with the verbs of a resource together."""
    verbs: dict[tuple[bool, str], dict[str, dict[str, None]]] = {}
    for each in missing:
        of_purpose = verbs.setdefault((each.optional, each.reason), {})
        of_purpose.setdefault(str(each).partition(" ")[2], {})[each.verb] = None
    return [
        Finding(
            "warning" if optional else "failure",
            f"{reason} {'does less without' if optional else 'needs'}: "
            + "; ".join(f"{', '.join(listed)} {target}" for target, listed in targets.items()),
        )
        for (optional, reason), targets in sorted(verbs.items())
    ]
