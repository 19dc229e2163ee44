"""The images, built by buildah on a base from debootstrap. It needs root, and no Docker engine."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.deploy.tree import ALL_PASSED, CACHE, ROOT, TOOLS, TREE, WORKLOADS, run
from tests.support.models import add_model, plus
from tests.support.server import PATIENCE_SECONDS, eventually, reserved_port

# What Debian's slim images leave out too.
UNNEEDED = ["var/cache/apt/*", "var/lib/apt/lists/*", "usr/share/locale/*", "usr/share/man/*"]


def base_archive(scratch):
    """This machine's release of Debian, from the mirror that its apt uses."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    archive = CACHE / f"debootstrap/{release}.tar"
    if not archive.exists():
        sources = ["apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)"]
        mirror = run(*sources, f"Release: {release}", "Component: main").split()[0]
        run("debootstrap", "--variant=minbase", release, scratch, mirror)
        archive.parent.mkdir(exist_ok=True)
        partial = archive.with_suffix(f".{os.getpid()}")
        run(
            "tar", "-C", scratch, *(f"--exclude=./{path}" for path in UNNEEDED), "-cf", partial, "."
        )
        partial.replace(archive)
    return archive


@dataclass
class Container:
    buildah: list[str]
    name: str
    root: Path
    config: dict

    def command(self, *words, flags=()):
        return [*self.buildah, "run", "--isolation=chroot", *flags, self.name, "--", *words]

    def sandbox(self):
        """What buildah's chroot cannot give: a read-only root, and a network of its own."""
        root = ["--ro-bind", self.root, "/", "--proc", "/proc", "--dev", "/dev"]
        return ["bwrap", *root, "--unshare-net", "--die-with-parent"]

    def as_pid_1(self, *words, flags=()):
        user, group = self.config["User"].split(":")
        command = [*self.sandbox(), "--unshare-pid", "--as-pid-1", "--clearenv", *flags]
        for variable in self.config["Env"]:
            command += ["--setenv", *variable.split("=", 1)]
        command += ["setpriv", "--reuid", user, "--regid", group, "--clear-groups"]
        return [*command, *self.config["Entrypoint"], *words]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    assert os.geteuid() == 0, "debootstrap and buildah's chroot need root"
    folder = tmp_path_factory.mktemp("images")
    buildah = [
        "buildah",
        "--storage-driver=vfs",
        f"--root={folder}/root",
        f"--runroot={folder}/run",
    ]
    base = run(*buildah, "from", "scratch").strip()
    run(*buildah, "add", base, base_archive(folder / "base"), "/")
    run(*buildah, "commit", "--rm", base, "base")

    def build(target):
        flags = ["--isolation=chroot", "--format=docker", "--pull-never"]
        flags += [] if target == "default" else [f"--target={target}"]
        flags += ["--build-arg=BASE=localhost/base", "--build-arg=CUDA_BASE=localhost/base"]
        run(*buildah, "build", *flags, "-f", ROOT / "deploy/Dockerfile", "-t", target, TREE)
        name = run(*buildah, "from", "--pull-never", f"localhost/{target}").strip()
        config = json.loads(run(*buildah, "inspect", "--type=image", target))["Docker"]["config"]
        return Container(buildah, name, Path(run(*buildah, "mount", name).strip()), config)

    yield build
    run(*buildah, "rm", "--all")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def cpu(build):
    return build("cpu")


@pytest.fixture
def launch(tmp_path):
    """Starts a command that runs opserved, and waits until that is ready."""
    log = tmp_path / "log"
    with ExitStack() as stack:

        def launch(command):
            process = subprocess.Popen(command, stderr=stack.enter_context(log.open("w")))
            stack.enter_context(process)
            stack.callback(stop_server_below, process)
            eventually(lambda: " is ready: " in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            return process

        yield launch


def server_below(process):
    pid = process.pid
    while Path(f"/proc/{pid}/comm").read_text() != "opserved\n":
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        (pid,) = (int(child) for file in lists for child in file.read_text().split())
    return pid


def stop_server_below(process):
    if process.poll() is None:
        os.kill(server_below(process), signal.SIGTERM)
    return process.wait(PATIENCE_SECONDS)


def test_the_cpu_image_is_small_and_has_no_cuda(cpu):
    megabytes = int(run("du", "--summarize", "--bytes", cpu.root).split()[0]) / 1e6
    print(f"The CPU image has {megabytes:.0f} MB")
    assert megabytes < 250
    assert not run("find", cpu.root, "-regex", r".*/lib[^/]*\(cuda\|cudnn\|cublas\|nvidia\)[^/]*")
    assert (cpu.root / "opt/opserve/share/opserve/licenses/libgrpc/LICENSE").exists()


def test_the_default_target_is_the_cpu_image(build, cpu):
    default = build("default")
    assert default.config["Healthcheck"] == cpu.config["Healthcheck"]
    assert not (default.root / "opt/opserve/lib/libopserve_cuda.so").exists()


def test_the_server_in_the_cpu_image_passes_the_workloads(cpu, launch, cli):
    assert run(*cpu.command("id", "-u")) == "65532\n"
    with reserved_port() as port:
        flags = ["--address=127.0.0.1", f"--grpc-port={port}"]
        process = launch(cpu.command(*cpu.config["Entrypoint"], *flags))

        result = cli("test", WORKLOADS, f"--server=127.0.0.1:{port}", "--no-fallback")

    assert result.stdout.splitlines()[-1] == ALL_PASSED, result.stdout + result.stderr
    assert stop_server_below(process) == 0


def test_as_pid_1_on_a_read_only_root_it_turns_healthy_and_stops_cleanly(cpu, launch, tmp_path):
    volume = tmp_path / "volume"
    add_model(volume / "models", "plus", None, plus(1))
    (volume / "tokens").write_text("a-token-for-this-test\n")
    flags = ["--model-repository=/mnt/models", "--exit-on-error", "--token-file=/mnt/tokens"]
    process = launch(cpu.as_pid_1(*flags, flags=["--ro-bind", volume, "/mnt"]))
    pid = server_below(process)
    status = Path(f"/proc/{pid}/status").read_text()
    assert f"NSpid:\t{pid}\t1\n" in status and "Uid:\t65532\t" in status

    kind, *probe = cpu.config["Healthcheck"]["Test"]
    assert kind == "CMD"
    variables = ["env", "-i", *cpu.config["Env"]]
    inside = ["nsenter", f"--target={pid}", "--pid", "--net", "--mount", "--root", "--setuid=65532"]
    run(*inside, *variables, *probe)
    assert subprocess.run([*cpu.sandbox(), *variables, *probe]).returncode == 3

    assert stop_server_below(process) == 0


@pytest.mark.parametrize("flags", [[], ["--setenv", "OPSERVE_ALLOW_UNAUTHENTICATED", "0"]])
def test_it_refuses_to_serve_everyone_unless_told_to(cpu, flags):
    command = cpu.as_pid_1(flags=flags)
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 2
    assert "--allow-unauthenticated" in done.stderr


def test_the_flag_or_kserves_variable_tells_it_to(cpu, launch):
    runtime = (ROOT / "deploy/kserve/runtime.yaml").read_text()
    variable = re.search(r'{name: (OPSERVE_\w+), value: "(.*)"}', runtime).groups()
    for command in (
        cpu.as_pid_1("--allow-unauthenticated"),
        cpu.as_pid_1(flags=["--setenv", *variable]),
    ):
        assert stop_server_below(launch(command)) == 0


@pytest.mark.skipif(not (TREE / "lib/libopserve_cuda.so").exists(), reason="built without CUDA")
def test_the_cuda_image_is_set_up_alike_and_stops_without_a_gpu(build, cpu):
    cuda = build("cuda")
    for key in ("User", "Env", "Entrypoint", "Healthcheck", "ExposedPorts"):
        assert cuda.config[key] == cpu.config[key]

    command = cuda.as_pid_1("--backend=cuda", "--address=127.0.0.1")
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    assert done.returncode == 3
    assert "no NVIDIA driver" in done.stderr
    assert (cuda.root / "opt/opserve/lib/libopserve_cuda.so").exists()


def test_the_compose_file_reserves_a_gpu_and_starts_the_server(start, tmp_path):
    (tmp_path / "tokens").write_text("a-token-for-this-test\n")
    add_model(tmp_path / "models", "plus", None, plus(1))
    paths = {"MODELS": tmp_path / "models", "TOKENS": tmp_path / "tokens"}
    config = [
        TOOLS / "docker-compose",
        "-f",
        ROOT / "deploy/compose.yaml",
        "config",
        "--format=json",
    ]
    project = json.loads(run(*config, env=paths))
    service = project["services"]["opserve"]
    (device,) = service["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"] and service["read_only"]
    assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}

    (volume,), (secret,) = service["volumes"], service["secrets"]
    here = {"cuda": "cpu", volume["target"]: volume["source"]}
    here[secret["target"]] = project["secrets"][secret["source"]]["file"]
    flags = (word.partition("=") for word in service["command"])
    server = start(*(f"{flag}={here[value]}" for flag, _, value in flags))

    token = {"authorization": "Bearer a-token-for-this-test"}
    assert server.rest("/v2/models/plus").status == 401
    assert server.rest("/v2/models/plus", headers=token).status == 200
