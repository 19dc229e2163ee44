"""The Helm chart and the KServe runtime, against a real API server and a real opserved."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.deploy.cluster import api_server
from tests.deploy.tree import ROOT, TOOLS, VERSION, run
from tests.support.certificates import Authority
from tests.support.models import add_model, plus
from tests.support.server import HOST, eventually, exchange, reserved_port

CHART = ROOT / "deploy/helm/opserve"
PRODUCTION = ["-f", CHART / "values-production.yaml"]
VALUES = {
    "default": [],
    "test-machine": ["-f", CHART / "values-test-machine.yaml"],
    "production": PRODUCTION,
    "mutual-tls": [*PRODUCTION, "--set=tls.requireClientCertificate=true,gpu.enabled=false"],
}
TOKEN = {"authorization": "Bearer a-token-for-this-test"}
REQUEST = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """Has nothing of the user's own, so it cannot name their cluster."""
    folder = tmp_path_factory.mktemp("cluster")
    with api_server(folder) as config:
        yield {"KUBECONFIG": str(config), "HOME": str(folder), "PATH": os.defpath}


@pytest.fixture(scope="module")
def admit(env):
    """The objects of a manifest as the API server would store them. A warning fails too."""

    def admit(manifest):
        flags = ["--server-side", "--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        command = [TOOLS / "kubectl", "apply", *flags, "-f", "-", "-o", "json"]
        reply = json.loads(run(*command, input=manifest, env=env))
        return reply.get("items", [reply])

    return admit


def render(*values):
    return run(TOOLS / "helm", "template", "pool", CHART, *values)


def all_of(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def pod_of(objects):
    (deployment,) = all_of(objects, "Deployment")
    return deployment["spec"]["template"]


@pytest.mark.parametrize("name", VALUES)
def test_helm_lints_and_installs_it(name, env):
    run(TOOLS / "helm", "lint", "--strict", CHART, *VALUES[name])
    assert "STATUS: deployed" in run(TOOLS / "helm", "install", name, CHART, *VALUES[name], env=env)


@pytest.mark.parametrize("fault", ["readinesProbe:", "allowPrivilegeEscalation: true"])
def test_the_api_server_refuses_a_misspelt_field_and_an_unsafe_pod(fault, admit):
    sound = "readinessProbe:" if "Probe" in fault else "allowPrivilegeEscalation: false"
    with pytest.raises(AssertionError, match="readinesProbe|PodSecurity"):
        admit(render().replace(sound, fault))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("auth.tokenSecret=", "auth.allowUnauthenticated"),
        ("tls.requireClientCertificate=true", "needs tls.secret"),
        ("tls.secretName=mine", "secretName"),
    ],
)
def test_values_that_would_leave_it_open_are_refused(value, message):
    with pytest.raises(AssertionError, match=f"(?s)ended with 1.*{message}"):
        render(f"--set={value}")


@pytest.mark.parametrize(
    ("values", "tag", "surge"),
    [
        ([], f":{VERSION}-cuda", 0),
        (["--set=gpu.enabled=false"], f":{VERSION}-cpu", "25%"),
        ([*PRODUCTION, "--set=image.tag=mine"], ":mine", "25%"),
    ],
)
def test_an_upgrade_pulls_its_own_image_and_needs_no_spare_gpu_unasked(values, tag, surge, admit):
    (deployment,) = all_of(admit(render(*values)), "Deployment")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["image"].endswith(tag)
    assert deployment["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == surge


def test_the_pools_objects_find_one_another(admit):
    objects = admit(render(*PRODUCTION))
    (deployment,), pod = all_of(objects, "Deployment"), pod_of(objects)
    (container,) = pod["spec"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert "--backend=cuda" in container["args"]

    labels = pod["metadata"]["labels"].items()
    services = all_of(objects, "Service")
    assert sorted(each["spec"].get("clusterIP") == "None" for each in services) == [False, True]
    for service in services:
        assert service["spec"]["selector"].items() <= labels
        targets = {port["targetPort"] for port in service["spec"]["ports"]}
        assert targets <= {port["name"] for port in container["ports"]}

    (budget,) = all_of(objects, "PodDisruptionBudget")
    assert budget["spec"]["selector"]["matchLabels"].items() <= labels

    (autoscaler,) = all_of(objects, "HorizontalPodAutoscaler")
    assert autoscaler["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    metric = autoscaler["spec"]["metrics"][0]["pods"]["metric"]["name"]
    assert f"`{metric}`" in (ROOT / "docs/metrics.md").read_text()

    (monitor,) = all_of(objects, "ServiceMonitor")
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    (scraped,) = [each for each in services if wanted <= each["metadata"]["labels"].items()]
    assert monitor["spec"]["endpoints"][0]["port"] in [p["name"] for p in scraped["spec"]["ports"]]


@pytest.fixture
def start_container(start):
    """Runs a container's arguments on the CPU, with `folders` for its mounts and on free ports.

    Gives the server, and the address that stands for each port.
    """
    with ExitStack() as stack:

        def start_container(container, folders):
            flags, addresses = [], {}
            for word in container["args"]:
                flag, _, value = word.replace("--backend=cuda", "--backend=cpu").partition("=")
                if flag.endswith("-port"):
                    free = stack.enter_context(reserved_port())
                    addresses[int(value)], value = f"{HOST}:{free}", str(free)
                elif value.startswith("/"):
                    (mount,) = [path for path in folders if value.startswith(path)]
                    value = value.replace(mount, str(folders[mount]), 1)
                flags.append(f"{flag}={value}" if value else flag)
            variables = {each["name"]: each["value"] for each in container.get("env", [])}
            return start(*flags, env=variables), addresses

        yield start_container


@pytest.mark.parametrize("name", ["test-machine", "production", "mutual-tls"])
def test_the_pods_command_serves_and_its_probes_answer(name, admit, start_container, tmp_path):
    pod = pod_of(admit(render(*VALUES[name], "--set=drainSeconds=600")))["spec"]
    (container,) = pod["containers"]
    assert pod["terminationGracePeriodSeconds"] > 600 + 30
    authority = Authority(tmp_path / "authority")
    identity = authority.issue("server")
    for volume in ("auth", "tls"):
        (tmp_path / volume).mkdir()
    (tmp_path / "auth/tokens").write_text("a-token-for-this-test")
    keys = {"tls.crt": identity.cert, "tls.key": identity.key, "ca.crt": authority.cert}
    for key, file in keys.items():
        (tmp_path / "tls" / key).symlink_to(file)  # As the kubelet lays a Secret out.
    add_model(tmp_path / "models", "plus", None, plus(1))

    mounts = {mount["mountPath"]: tmp_path / mount["name"] for mount in container["volumeMounts"]}
    server, addresses = start_container(container, mounts)
    ports = {port["name"]: addresses[port["containerPort"]] for port in container["ports"]}

    def passes(probe):
        request = container[probe]["httpGet"]
        assert request["scheme"] == "HTTP"
        return exchange(ports[request["port"]], request["path"]).status == 200

    def infer(headers, client):
        tls = authority.context(client)
        return exchange(ports["http"], "/v2/models/plus/infer", REQUEST, headers, tls)

    client = authority.issue("client") if name == "mutual-tls" else None
    assert passes("startupProbe") and passes("readinessProbe") and passes("livenessProbe")
    assert exchange(ports["metrics"], "/metrics").status == 200
    assert infer({}, client).status == 401
    assert infer(TOKEN, None).status == (401 if client else 200)
    health = [os.environ["OPSERVE_PROGRAM"], "health", f"--tls-ca={authority.cert}"]
    subprocess.run([*health, "--server", ports["grpc"]], check=True)

    server.process.terminate()
    eventually(lambda: not passes("readinessProbe"))
    assert passes("livenessProbe")
    assert infer(TOKEN, client).json()["outputs"][0]["data"] == [2, 3]
    server.kill()


def test_kserves_runtime_is_valid_and_serves(admit, start_container, tmp_path):
    (runtime,) = admit((ROOT / "deploy/kserve/runtime.yaml").read_text())
    (service,) = admit((ROOT / "deploy/kserve/resnet.yaml").read_text())
    model = service["spec"]["predictor"]["model"]
    assert model["runtime"] == runtime["metadata"]["name"]
    (container,) = runtime["spec"]["containers"]
    container["args"] += model["args"]  # As KServe's controller merges them.
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "predictor"}}
    admit(json.dumps({**pod, "spec": {"containers": [container]}}))
    add_model(tmp_path / "models", "plus", None, plus(1))

    server, addresses = start_container(container, {"/mnt/models": tmp_path / "models"})

    reply = exchange(addresses[8080], "/v2/models/plus/infer", REQUEST)
    assert reply.json()["outputs"][0]["data"] == [2, 3]
    metrics = addresses[int(runtime["spec"]["annotations"]["prometheus.kserve.io/port"])]
    assert b"nv_inference_count" in exchange(metrics, "/metrics").body
    server.kill()
