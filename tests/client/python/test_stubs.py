import os
import subprocess
import sys

import opserve


def test_the_messages_are_those_of_the_proto_files(root, tmp_path):
    generate = [sys.executable, root / "tools/python_stubs.py", os.environ["PROTOC"]]
    subprocess.run([*generate, root / "proto", tmp_path], check=True)
    for name in ["messages.binpb", "messages.pyi"]:
        is_current = (root / "client/python/opserve" / name).read_bytes() == (
            tmp_path / name
        ).read_bytes()
        assert is_current, f"{name} is stale: run ./dev stubs"


def test_the_version_is_the_servers(client):
    assert opserve.__version__ == client.info().version
