"""Gardener's API server, aggregated into a sandbox, with all of its default admission plugins."""

from moorage.sandbox import flags, readiness
from moorage.sandbox.credentials import Authority, write_private
from moorage.sandbox.processes import LOOPBACK

GROUPS = {
    "core.gardener.cloud": ("v1", "v1beta1"),
    "security.gardener.cloud": ("v1alpha1",),
    "seedmanagement.gardener.cloud": ("v1alpha1",),
    "operations.gardener.cloud": ("v1alpha1",),
}


def aggregation_flags(folder):
    """What kube-apiserver needs to pass a caller's name on to another server."""
    authority = Authority()
    pair = authority.client("aggregator")
    return [
        f"--requestheader-client-ca-file={write_private(folder / 'ca', authority.certificate)}",
        f"--proxy-client-cert-file={write_private(folder / 'certificate', pair.certificate)}",
        f"--proxy-client-key-file={write_private(folder / 'key', pair.key)}",
        "--requestheader-allowed-names=aggregator",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    ]


async def aggregate(sandbox, client, program):
    port = sandbox.free_port()
    process = sandbox.spawn(
        "gardener-apiserver",
        [
            program,
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--etcd-servers=unix://{flags.ETCD_SOCKET}",
            f"--tls-cert-file={flags.SERVING_CERTIFICATE_FILE}",
            f"--tls-private-key-file={flags.SERVING_KEY_FILE}",
            f"--workload-identity-signing-key-file={flags.SIGNING_KEY_FILE}",
            f"--workload-identity-token-issuer=https://{LOOPBACK}:{port}",
            "--cluster-identity=sandbox",
            *(
                f"--{use}kubeconfig={sandbox.kubeconfig}"
                for use in ("", "authentication-", "authorization-")
            ),
        ],
    )
    service = {"name": "gardener-apiserver", "namespace": "kube-system"}
    await client.request(
        "POST",
        "/api/v1/namespaces/kube-system/services",
        {"metadata": service, "spec": {"type": "ExternalName", "externalName": "localhost"}},
    )
    for group, versions in GROUPS.items():
        for version in versions:
            spec = {
                "group": group,
                "version": version,
                "service": service | {"port": port},
                "insecureSkipTLSVerify": True,  # its certificate names loopback, not the Service
                "groupPriorityMinimum": 10000,
                "versionPriority": 20,
            }
            body = {"metadata": {"name": f"{version}.{group}"}, "spec": spec}
            await client.request("POST", "/apis/apiregistration.k8s.io/v1/apiservices", body)
    paths = [f"/apis/{group}/{each}" for group, versions in GROUPS.items() for each in versions]
    readiness.wait_for_paths(sandbox.kubeconfig, paths, [process])
