"""The installed tree and the tarball, as someone without the checkout gets them."""

import re
import shutil
import subprocess

import pytest

from tests.deploy.tree import ALL_PASSED, CACHE, ROOT, TOOLS, TREE, VERSION, WORKLOADS, run


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """Has the folders `installed` and `unpacked`, from a clone that is gone, and the workloads."""
    folder = tmp_path_factory.mktemp("shipped")
    # A repository of its own, so that this checks the work tree and needs no history.
    git = ["git", f"--git-dir={folder}/origin.git", f"--work-tree={ROOT}"]
    run("git", "init", "--bare", folder / "origin.git")
    run(*git, "add", "--all")
    author = ["-c", "user.name=check", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run(*git, *author, "commit", "-m", "check")
    clone = folder / "clone"
    run("git", "clone", f"file://{folder}/origin.git", clone)
    try:
        run(clone / "dev", "install", "first", cwd=folder, umask=0o077)
        run(clone / "dev", "package")
    finally:
        run(clone / "dev", "bazel", "clean", "--expunge")

    moved = folder / "moved to ünïcode"
    (moved / "unpacked").mkdir(parents=True)
    (folder / "first").rename(moved / "installed")
    run("tar", "-xf", clone / "dist/opserve.tar.xz", "--strip-components=1", cwd=moved / "unpacked")
    shutil.copytree(WORKLOADS, moved / "workloads")
    shutil.rmtree(clone)
    yield moved
    shutil.rmtree(folder)


@pytest.mark.parametrize("tree", ["installed", "unpacked"])
def test_passes_the_workloads_with_the_checkout_and_the_environments_gone(shipped, tree):
    (shipped / f"{tree}-link").symlink_to(f"{tree}/bin/opserve")
    hidden = ["--tmpfs", ROOT, "--tmpfs", CACHE]
    alone = ["bwrap", "--dev-bind", "/", "/", *hidden, "--clearenv", "--die-with-parent"]

    output = run(*alone, f"./{tree}-link", "test", "workloads", "--backend=cpu", cwd=shipped)

    assert output.splitlines()[-1] == ALL_PASSED


def test_everyone_may_use_it_whatever_the_umask(shipped):
    private = ["!", "-perm", "-o=r", "-o", "-perm", "-u=x", "!", "-perm", "-o=x"]
    assert run("find", shipped / "installed", *private) == ""


def test_a_folder_with_other_libraries_is_refused_untouched(tmp_path):
    library = tmp_path / "lib/libz.so.1"
    library.parent.mkdir()
    library.write_text("theirs")
    done = subprocess.run([ROOT / "dev", "install", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2 and "a folder of its own" in done.stderr
    assert set(tmp_path.rglob("*")) == {library.parent, library}
    assert library.read_text() == "theirs"


def test_loads_nothing_from_the_build_environment():
    libraries = run("ldd", "-r", *TREE.glob("bin/*"), *TREE.glob("lib/libopserve_*.so"))
    assert not re.findall(rf".*(?:not found|undefined symbol|{re.escape(str(CACHE))}).*", libraries)


def test_everything_has_one_version():
    for program in ("opserve", "opserved"):
        assert run(TREE / "bin" / program, "--version") == f"{program} {VERSION}\n"
    assert f"\nappVersion: {VERSION}\n" in (ROOT / "deploy/helm/opserve/Chart.yaml").read_text()


def test_bash_completes_a_command():
    script = 'source "$1"; COMP_WORDS=(opserve expl) COMP_CWORD=1; _opserve; echo "${COMPREPLY[@]}"'
    completion = TREE / "share/bash-completion/completions/opserve"
    assert run("bash", "-c", script, "bash", completion).split() == ["explain"]


def test_fish_completes_a_command_and_a_value():
    completion = TREE / "share/fish/vendor_completions.d/opserve.fish"
    script = 'source $argv[1]; complete -C "opserve expl"; complete -C "opserve test --mode ea"'
    offered = run("fish", "--no-config", "-c", script, completion).splitlines()
    assert [line.split()[0] for line in offered] == ["explain", "eager"]


def test_zsh_completes_a_command_and_a_value():
    # It completes only at a terminal.
    script = """
        zmodload zsh/zpty
        zpty shell zsh -fi
        zpty -w shell "fpath+=(${(q)1}); autoload compinit; compinit -uD"
        zpty -w shell 'opserve() { print "got <$*>"; exit }'
        zpty -w shell $'opserve expl\\t--back\\trefe\\t'
        zpty -r shell
    """
    output = run("zsh", "-fc", script, "zsh", TREE / "share/zsh/site-functions", timeout=60)
    assert re.search("got <explain --backend[ =]reference>", output), output


def test_every_library_that_ships_has_its_licence():
    pinned = set(re.findall(r"^  - ([\w-]+)=", (ROOT / "environment.yml").read_text(), re.M))
    tools = {name for name in pinned if "linux-64" in name} | {"patchelf", "xz-tools"}
    for_tests = {"gtest", "libboost-devel"}
    indirect = {"c-ares", "libboost-headers", "libre2-11", "openssl"}
    # zlib has only the headers.
    expected = (pinned - tools - for_tests - {"zlib"}) | indirect | {"libzlib"}

    licences = TREE / "share/opserve/licenses"
    texts = {file.relative_to(licences).parts[0] for file in licences.glob("*/*")}
    assert texts == expected
    assert "GNU GENERAL PUBLIC LICENSE" in (licences / "libstdcxx/COPYING3").read_text()
    for copy in (TREE / "share/opserve/LICENSE", ROOT / "client/python/LICENSE"):
        assert copy.read_text() == (ROOT / "LICENSE").read_text()


def test_the_client_library_exports_only_its_api():
    symbols = run("nm", "-DC", "--defined-only", TREE / "lib/libopserve_client.so").splitlines()
    api = re.compile(r"\S+ \S ([a-z ]+ for )?opserve::client::[A-Z]")
    assert symbols and not [symbol for symbol in symbols if not api.match(symbol)]


def build(project, tree, folder):
    run("cmake", "-S", ROOT / project, "-B", folder, f"-DCMAKE_PREFIX_PATH={tree}")
    run("cmake", "--build", folder, "--parallel", "2")


def test_the_example_builds_with_the_hosts_compiler(shipped, start, tmp_path):
    build("client/examples", shipped / "unpacked", tmp_path)
    assert run(tmp_path / "max_pool", start().grpc).split() == ["5", "7", "13", "15"]
    if not (tmp_path / "mindspore_test").exists():
        pytest.skip("the host has no GoogleMock, which the other example needs")
    assert "[  PASSED  ] 6 tests." in run(
        "env", "-u", "OPSERVE_SERVER_PROGRAM", tmp_path / "mindspore_test"
    )


def test_a_program_may_have_its_own_protobuf_grpc_and_inference_stubs(start, tmp_path):
    build("tests/deploy/own_stubs", TREE, tmp_path)
    server = start()
    for program in ("opserve_first", "opserve_last"):
        assert run(tmp_path / program, server.grpc).split() == ["opserve", "10"]


def test_the_example_plugin_builds_as_c99_and_runs(tmp_path):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-O2", "-shared", "-fPIC"]
    source = TREE / "share/opserve/plugins/max_pool.c"
    run("cc", *flags, "-I", TREE / "include", source, "-o", tmp_path / "max_pool.so")
    fuzz = [TREE / "bin/opserve", "fuzz", "MaxPool", "--plugin=./max_pool.so", "--backend=cpu"]
    assert "plugin max_pool" in run(*fuzz, cwd=tmp_path)


def test_the_workflow_is_valid():
    run(TOOLS / "actionlint", ROOT / ".github/workflows/ci.yml")
