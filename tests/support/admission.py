"""Admission rules of a real API server that stand in the way of one namespace's writes."""

import asyncio
import base64
import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from moorage.kube.errors import KubeError
from moorage.sandbox import flags
from moorage.sandbox.processes import LOOPBACK
from tests.support.waiting import eventually

NO_RIGHT_TO_BIND = 'requires resource="resourceclaims/binding"'

_API = "/apis/admissionregistration.k8s.io/v1"


@asynccontextmanager
async def policy_against_bindings(client, namespace, message):
    match = {**_only_in(namespace), "resourceRules": _rules("pods/binding")}
    async with _policy(client, namespace, match, "false", message):
        await _in_force(client, namespace, message)
        yield


@asynccontextmanager
async def right_to_bind_claims(client, namespace):
    """Imitates the check that the API server makes from 1.36. It takes a moment to be in force."""
    rules = _rules("resourceclaims/status", "resource.k8s.io")
    match = {**_only_in(namespace), "resourceRules": rules}
    allowed = (
        "authorizer.group('resource.k8s.io').resource('resourceclaims')"
        ".subresource('binding').check('patch').allowed()"
    )
    async with _policy(client, namespace, match, allowed, NO_RIGHT_TO_BIND):
        yield


@asynccontextmanager
async def _policy(client, name, match, expression, message):
    validations = [{"expression": expression, "message": message}]
    policy = {"spec": {"matchConstraints": match, "validations": validations}}
    binding = {"spec": {"policyName": name, "validationActions": ["Deny"]}}
    async with (
        _present(client, "validatingadmissionpolicies", name, policy),
        _present(client, "validatingadmissionpolicybindings", name, binding),
    ):
        yield


class Webhook:
    """`verdict` is a code to deny with, "fail", or "hang" until `let_go` is set and then fail."""

    def __init__(self):
        self.verdict = 403
        self.hanging = 0
        self.let_go = asyncio.Event()

    async def review(self, request):
        uid = (await request.json())["request"]["uid"]
        if self.verdict == "hang":
            self.hanging += 1
            await self.let_go.wait()
            self.hanging -= 1
        if self.verdict in ("hang", "fail"):
            raise web.HTTPInternalServerError
        response = {"uid": uid, "allowed": False, "status": {"code": self.verdict}}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response({**review, "response": response})


@asynccontextmanager
async def webhook_on_bindings(sandbox, client, namespace):
    webhook, port = Webhook(), sandbox.free_port()
    app = web.Application()
    app.router.add_post("/", webhook.review)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    folder = sandbox.folder
    tls.load_cert_chain(folder / flags.SERVING_CERTIFICATE_FILE, folder / flags.SERVING_KEY_FILE)
    await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
    hook = {
        "name": "bindings.example.com",
        "clientConfig": {
            "url": f"https://{LOOPBACK}:{port}/",
            "caBundle": base64.b64encode(sandbox.ca_file.read_bytes()).decode(),
        },
        "rules": _rules("pods/binding"),
        **_only_in(namespace),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
    try:
        async with _present(
            client, "validatingwebhookconfigurations", namespace, {"webhooks": [hook]}
        ):
            await _in_force(client, namespace, hook["name"])
            yield webhook
    finally:
        webhook.let_go.set()
        await runner.cleanup()


@asynccontextmanager
async def _present(client, plural, name, manifest):
    await client.request("POST", f"{_API}/{plural}", {"metadata": {"name": name}, **manifest})
    try:
        yield
    finally:
        await client.request("DELETE", f"{_API}/{plural}/{name}")


async def _in_force(client, namespace, sign):
    async def refuses():
        path = f"/api/v1/namespaces/{namespace}/pods/probe/binding"
        binding = {"metadata": {"name": "probe"}, "target": {"name": "none"}}
        try:
            await client.request("POST", path, binding)
        except KubeError as error:
            return sign in str(error)

    await eventually(refuses)


def _only_in(namespace):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}


def _rules(resource, group=""):
    return [
        {"apiGroups": [group], "apiVersions": ["v1"], "operations": ["*"], "resources": [resource]}
    ]
