import copy
import json
import shutil

import pytest

from .baseline import OPS, REQUIRED, ROOT, broken_ops, broken_protocols, served_ops

RELEASED = json.loads(OPS.read_text())


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """A copy, since Bazel's files are links."""
    monkeypatch.setenv("BUF_CACHE_DIR", str(tmp_path / "cache"))
    shutil.copytree(ROOT / "proto", tmp_path / "proto", copy_function=shutil.copyfile)
    shutil.copyfile(ROOT / "buf.yaml", tmp_path / "buf.yaml")
    return tmp_path


def edit(tree, file, old, new):
    path = tree / "proto" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_protocols_have_only_grown(tree):
    assert broken_protocols(tree) == ""


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("opserve/v1/tensor.proto", "uint64 id = 5", "uint64 id = 55", "was deleted"),
        ("opserve/v1/tensor.proto", "uint64 id = 5", "string id = 5", "changed type"),
        ("opserve/models/v1/models.proto", "rpc SaveModel(", "rpc Store(", '"SaveModel"'),
        ("inference/service.proto", "rpc ServerLive(", "rpc Alive(", '"ServerLive"'),
    ],
)
def test_a_broken_protocol_is_caught(tree, file, old, new, words):
    edit(tree, file, old, new)
    assert words in broken_protocols(tree)


def test_a_new_field_is_allowed(tree):
    edit(tree, "opserve/v1/tensor.proto", "message Tensor {", "message Tensor { bool new = 999;")
    assert broken_protocols(tree) == ""


def test_the_ops_have_only_grown():
    assert list(broken_ops(RELEASED, served_ops())) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda ops, conv: ops.pop("Conv2D"), "Conv2D is gone"),
        (lambda ops, conv: conv["attributes"].pop("group"), "lost group"),
        (lambda ops, conv: conv["attributes"].update(pad_mode="same"), "and was valid"),
        (lambda ops, conv: conv["attributes"].update(group=REQUIRED), "and was 1"),
        (lambda ops, conv: conv["attributes"].update(mode=REQUIRED), "requires mode"),
        (lambda ops, conv: conv["dtypes"].remove("float16"), "lost float16"),
        (lambda ops, conv: conv["inputs"].reverse(), "and took"),
        (lambda ops, conv: conv["inputs"].append("scale"), "and took"),
    ],
)
def test_a_broken_op_is_caught(change, words):
    ops = copy.deepcopy(RELEASED)
    change(ops, ops["Conv2D"])
    (finding,) = broken_ops(RELEASED, ops)
    assert words in finding


def test_additions_to_the_ops_are_allowed():
    ops = copy.deepcopy(RELEASED)
    conv = ops["Conv4D"] = ops["Conv2D"]
    conv["inputs"].append("[scale]")
    conv["dtypes"].append("int8")
    conv["attributes"]["mode"] = 1
    ops["DeformableConv2D"]["attributes"]["padding"] = [0, 0, 0, 0]
    assert list(broken_ops(RELEASED, ops)) == []
