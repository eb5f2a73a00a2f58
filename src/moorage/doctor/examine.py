"""Runs every check that can run. It writes nothing to the cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from moorage import __version__
from moorage.app import check_has_work
from moorage.compat.flags import Warn
from moorage.config.controllers import chosen_controllers
from moorage.config.load import default_configuration
from moorage.config.model import Configuration
from moorage.doctor.access import check_access
from moorage.doctor.account import Account
from moorage.doctor.apis import check_apis
from moorage.doctor.report import FORMAT, Check, Diagnosis, Finding, Outcome, worst
from moorage.doctor.rivals import check_rivals
from moorage.doctor.served import Served
from moorage.doctor.version import check_version
from moorage.errors import UserError
from moorage.kube.client import Client
from moorage.kube.errors import KubeError
from moorage.kube.kubeconfig import load_connection
from moorage.plugins.devices import cel_runtime
from moorage.runtime.settings import ClientSettings

CHECKS = ("configuration", "connection", "version", "crds", "permissions", "rivals")


@dataclass(frozen=True)
class Request:
    load: Callable[[Warn], Configuration]
    kubeconfig: str | None = None  # these two win over the configuration's
    context: str | None = None
    account: Account | None = None  # if not the caller
    timeout: float = 60  # for each check


async def examine(request: Request) -> Diagnosis:
    outcomes: dict[str, Outcome] = {}
    outcomes["configuration"], configuration = _load(request.load)
    settings = configuration.client if configuration else ClientSettings()
    try:
        client = _client(request, settings)
    except UserError as error:
        is_from_file = settings.kubeconfig and request.kubeconfig is None
        fix = "the configuration names that file; pass --kubeconfig" if is_from_file else ""
        outcomes["connection"] = _failed(str(error), fix)
    else:
        async with client:
            await _examine_cluster(client, configuration, request, outcomes)
    cause = "a valid configuration" if "version" in outcomes else "a connection"
    checks = [
        outcomes[name].as_check(name)
        if name in outcomes
        else Check(name, "skipped", f"it needs {cause}")
        for name in CHECKS
    ]
    manifests = [each for outcome in outcomes.values() for each in outcome.manifests]
    return Diagnosis(FORMAT, worst(check.status for check in checks), checks, manifests)


def _load(load: Callable[[Warn], Configuration]) -> tuple[Outcome, Configuration | None]:
    findings: list[Finding] = []
    try:
        configuration = load(lambda message: findings.append(Finding("warning", message)))
        check_has_work(configuration)
    except UserError as error:
        return Outcome("it cannot be used", [*findings, Finding("failure", str(error))]), None
    work = []
    if configuration.scheduler.enabled:
        work.append(f"the pods of {', '.join(configuration.scheduler.scheduler_names)}")
        if not cel_runtime.is_available():
            message = "this install has no CEL library, so pods that need device selectors wait"
            findings.append(
                Finding("warning", message, "install moorage[devices], or use the image")
            )
    if chosen := chosen_controllers(configuration):
        work.append(f"the controllers {', '.join(choice.name for choice in chosen)}")
    return Outcome(f"for {' and '.join(work)}", findings), configuration


def _client(request: Request, settings: ClientSettings) -> Client:
    flags = {"kubeconfig": request.kubeconfig, "context": request.context}
    settings = replace(settings, **{key: text for key, text in flags.items() if text is not None})
    connection = load_connection(
        settings.kubeconfig, context=settings.context, server=settings.server
    )
    # A dry run lets only reads and reviews through.
    return Client(connection, user_agent=f"moorage/v{__version__}", dry_run=True)


async def _examine_cluster(
    client: Client,
    configuration: Configuration | None,
    request: Request,
    outcomes: dict[str, Outcome],
) -> None:
    async def run(name: str, check: Awaitable[Outcome]) -> None:
        try:
            async with asyncio.timeout(request.timeout):
                outcomes[name] = await check
        except TimeoutError:
            message = f"{client.connection.server} did not answer within {request.timeout:g}s"
            outcomes[name] = _failed(
                message, "check the server and the network, or raise --timeout"
            )
        except (UserError, KubeError) as error:
            outcomes[name] = _failed(str(error))

    served = Served(client)

    async def connection() -> Outcome:
        server = await client.check_reachable()
        served.release = server.release
        outcomes["version"] = check_version(server, configuration or default_configuration())
        return Outcome(client.connection.server)

    await run("connection", connection())
    if configuration is None or "version" not in outcomes:
        return

    async def apis() -> Outcome:
        return await check_apis(served, await served.needs_of(configuration))

    async def access() -> Outcome:
        return await check_access(
            client, served, await served.needs_of(configuration), request.account
        )

    await run("crds", apis())
    await run("permissions", access())
    await run("rivals", check_rivals(client, configuration))


def _failed(message: str, fix: str = "") -> Outcome:
    return Outcome("it did not work", [Finding("failure", message, fix)])
