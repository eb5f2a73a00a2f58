"""Holding what a process really asks of the API server to `required_permissions`."""

from dataclasses import replace

from moorage.config.controllers import chosen_controllers
from moorage.doctor.account import Account
from moorage.kube.paths import describe, with_query
from moorage.permissions import required_permissions
from tests.support.accounts import apply_rbac


async def grant_required(client, user, settings):
    await apply_rbac(client, Account(user).grant(required_permissions(settings)))


def record_requests(client):
    """Gives a set that fills with texts like `patch nodes`. Watches are not among them."""
    requests, send = set(), client.request

    async def request(method, path, *args, **options):
        requests.add(describe(method, with_query(path, options.get("params"))))
        return await send(method, path, *args, **options)

    client.request = request
    return requests


def undeclared(requests, settings):
    if settings.dry_run or settings.shadow.enabled:
        return set()  # their writes are held back
    if any(choice.source for choice in chosen_controllers(settings)):
        return set()  # users' own may ask for anything
    ways = [way for each in required_permissions(settings) for way in (each, *each.instead)]
    ways += [replace(way, resource=way.plural) for way in ways if way.or_parent]
    return {request for request in requests if not _is_covered(request, ways)}


def _is_covered(request, ways):
    verb, target, *place = request.split()
    namespace = place[-1].strip('"') if place else ""
    group = target.partition("/")[0].partition(".")[2]
    return target.startswith("/") or any(
        way.verb == verb
        and way.namespace in ("", namespace)
        and (way.target == target or (way.resource, way.group) == ("*", group))
        for way in ways
    )
