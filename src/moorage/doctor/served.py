"""What the cluster serves of the resources that a configuration uses."""

from collections.abc import Iterable
from dataclasses import replace

from moorage.api.versions import Version
from moorage.config.controllers import chosen_controllers
from moorage.config.model import Configuration
from moorage.kube import discovery
from moorage.kube.client import Client
from moorage.kube.errors import ApiError
from moorage.permissions import required_permissions
from moorage.permissions.rules import Permission


class Served:
    """Discovery, asked once for each API version. One broken API does not hide the others."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._resources: dict[str, dict[str, discovery.Resource]] = {}
        self._versions: dict[str, list[str]] = {}
        self.release: Version | None = None
        self.broken: dict[str, str] = {}  # the error, by API version

    async def resources(self, api_version: str) -> dict[str, discovery.Resource]:
        if api_version not in self._resources:
            try:
                found = await discovery.resources(self._client, api_version)
            except ApiError as error:  # such as an aggregated API whose server is down
                found, self.broken[api_version] = {}, str(error)
            self._resources[api_version] = found
        return self._resources[api_version]

    async def versions(self, group: str) -> list[str]:
        if group not in self._versions:
            self._versions[group] = await discovery.api_versions(self._client, group)
        return self._versions[group]

    async def has(self, permission: Permission) -> bool:
        if permission.any_version:
            return bool(await self.versions(permission.group))
        listed_as = permission.plural if permission.unlisted else permission.resource
        return listed_as in await self.resources(permission.api_version)

    async def needs_of(self, configuration: Configuration) -> list[Permission]:
        """`required_permissions`, with what only a cluster can tell filled in."""
        declared = required_permissions(configuration, self.release)
        named = {(each.group, each.plural) for each in declared}
        needs = []
        for each in declared:
            if each.resource == "*":
                needs += await self._spelled_out(each, named)
            elif each.or_parent and not await self.has(each):
                first, *others = (
                    replace(way, resource=way.plural, or_parent=False)
                    for way in (each, *each.instead)
                )
                needs.append(replace(first, instead=tuple(others)))
            else:
                needs.append(each)
        return needs + await self._of_users_controllers(configuration)

    async def _spelled_out(
        self, wildcard: Permission, named: Iterable[tuple[str, str]]
    ) -> list[Permission]:
        """A role may list these kinds one by one, and an access review of `*` would then fail."""
        return [
            replace(wildcard, api_version=version, resource=resource.name)
            for version in await self.versions(wildcard.group)
            for resource in (await self.resources(version)).values()
            if wildcard.verb in resource.verbs
            and (wildcard.group, resource.name.partition("/")[0]) not in named
        ]

    async def _of_users_controllers(self, configuration: Configuration) -> list[Permission]:
        needs = []
        for choice in chosen_controllers(configuration):
            if choice.source is None:
                continue
            api_version, kind = choice.source.hooks["controller"].mark.watches
            served = (await self.resources(api_version)).values()
            plurals = (each.name for each in served if each.kind == kind and "/" not in each.name)
            resource = next(plurals, kind)  # which is then reported as not served
            reason = f"the controller {choice.name}"
            needs += [Permission(api_version, resource, verb, reason) for verb in ("list", "watch")]
        return needs
