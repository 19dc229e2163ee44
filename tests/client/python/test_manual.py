import re
import shutil
import subprocess
import sys


def test_the_manuals_code_runs(root, tmp_path, opserve_address, monkeypatch):
    page = (root / "docs/python.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    (tmp_path / "test_page.py").write_text("\n".join(blocks), encoding="utf-8")
    shutil.copy(root / "tests/client/lib/files/classifier.onnx", tmp_path / "model.onnx")
    monkeypatch.setenv("OPSERVE_SERVER", opserve_address)

    # pytest runs the page from top to bottom, and then its test functions. With none, it fails.
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)
