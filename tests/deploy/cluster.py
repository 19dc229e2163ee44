"""A real Kubernetes API server on loopback. It has no node, so it checks objects and runs none."""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.certificates import Authority
from tests.support.server import HOST, eventually, reserved_port

from .tree import ROOT, TOOLS, run


@contextmanager
def api_server(folder: Path) -> Iterator[Path]:
    """Gives its kubeconfig. It knows the custom resources, and restricts the default namespace."""
    authority = Authority(folder)
    identity = authority.issue("server")
    token = secrets.token_hex()
    (folder / "tokens").write_text(f"{token},check,check,system:masters\n")
    with ExitStack() as stack:
        port, etcd_port, peer_port = (stack.enter_context(reserved_port()) for _ in range(3))
        etcd, peer = f"http://{HOST}:{etcd_port}", f"http://{HOST}:{peer_port}"
        log = stack.enter_context((folder / "log").open("w"))

        def start(program: str, flags: dict[str, object]) -> subprocess.Popen[bytes]:
            command = [str(TOOLS / program), *(f"--{k}={v}" for k, v in flags.items())]
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.kill)
            return process

        store = start(
            "etcd",
            {
                "data-dir": folder / "etcd",
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
            },
        )
        server = start(
            "kube-apiserver",
            {
                "etcd-servers": etcd,
                "bind-address": HOST,
                "advertise-address": HOST,
                "endpoint-reconciler-type": "none",
                "secure-port": port,
                "tls-cert-file": identity.cert,
                "tls-private-key-file": identity.key,
                "token-auth-file": folder / "tokens",
                "authorization-mode": "RBAC",
                "service-account-issuer": "check",
                "service-account-key-file": identity.cert,
                "service-account-signing-key-file": identity.key,
                "service-cluster-ip-range": "10.96.0.0/24",
            },
        )
        cluster = {"server": f"https://{HOST}:{port}", "certificate-authority": str(authority.cert)}
        config = {
            "clusters": [{"name": "check", "cluster": cluster}],
            "users": [{"name": "check", "user": {"token": token}}],
            "contexts": [{"name": "check", "context": {"cluster": "check", "user": "check"}}],
            "current-context": "check",
        }
        file = folder / "kubeconfig"
        file.touch(0o600)
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        kubectl = [str(TOOLS / "kubectl"), f"--kubeconfig={file}", f"--cache-dir={folder}"]

        def has(*objects: str) -> bool:
            assert store.poll() is None and server.poll() is None, (folder / "log").read_text()
            return subprocess.run([*kubectl, "get", *objects], capture_output=True).returncode == 0

        eventually(lambda: has("--raw=/readyz") and has("namespace/default"))
        definitions = os.environ.get("OPSERVE_CRDS", ROOT / "tests/deploy/custom_resources.yaml")
        run(*kubectl, "create", "-f", definitions)
        eventually(lambda: has("servicemonitors,servingruntimes,inferenceservices"))
        run(*kubectl, "create", "serviceaccount", "default")
        run(*kubectl, "label", "namespace/default", "pod-security.kubernetes.io/warn=restricted")
        yield file
