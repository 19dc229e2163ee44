"""Compiles the pages' C and C++ against the installed tree, and runs their workload files."""

import re

from tests.deploy.tree import ROOT, TREE, run
from tests.manual.pages import PAGES, blocks

# What the client's snippets take as given.
CONTEXT = """
#include <iostream>
using namespace opserve::client;
extern const Client client;
extern const Network network;
extern const Array image;
extern const Tensor x, w;
extern const std::vector<Tensor> weights;
"""
# These show opserve's own source.
INTERNAL = {"adding-an-op.md", "architecture.md", "development.md"}


def test_the_clients_snippets_compile(tmp_path):
    headers = sorted((TREE / "include/opserve").glob("*.h"))
    headers.remove(TREE / "include/opserve/testing.h")  # It needs GoogleTest.
    source = [f"#include <opserve/{header.name}>" for header in headers] + [CONTEXT]
    snippets = [(p, code) for p in PAGES if p.name not in INTERNAL for code in blocks(p, "cpp")]
    assert snippets
    for number, (page, code) in enumerate(snippets):
        line = page.read_text().partition(code)[0].count("\n") + 1
        body = re.sub(r"^#include <opserve/.*", "", code, flags=re.M)
        source += [f"void Snippet{number}() {{", f'#line {line} "{page}"', body, "}"]
    (tmp_path / "snippets.cc").write_text("\n".join(source))

    run("g++", "-std=c++20", "-fsyntax-only", "-I", TREE / "include", tmp_path / "snippets.cc")


def test_the_plugin_compiles_and_agrees_with_the_reference(tmp_path):
    (code,) = blocks(ROOT / "docs/plugins.md", "c")
    flags = ["-Wall", "-Werror", "-shared", "-fPIC", "-I", TREE / "include"]
    run("cc", *flags, "-xc", "-", "-o", tmp_path / "mine.so", input=code)

    fuzz = [TREE / "bin/opserve", "fuzz", "Square", "--plugin=./mine.so", "--backend=cpu"]
    assert "plugin mine: loop" in run(*fuzz, cwd=tmp_path)


def test_the_workload_files_pass(tmp_path):
    for number, text in enumerate(blocks(ROOT / "docs/workloads.md", "json")[:2]):
        (tmp_path / f"example{number}.json").write_text(text)
    assert run(TREE / "bin/opserve", "test", tmp_path).endswith("2 passed, 0 failed\n")


def test_the_guides_op_is_the_real_one():
    snippets = blocks(ROOT / "docs/adding-an-op.md", "cpp")
    files = ("kernels/ops/mindspore/elementwise.cc", "kernels/ir/scalar_functions.h")
    source = "".join((ROOT / file).read_text() for file in files)
    assert snippets and all(code in source for code in snippets)
