"""Trained models from Hugging Face, as ONNX files."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import huggingface_hub

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUIREMENTS = Path(__file__).with_name("optimum.txt")


def minilm() -> Path:
    return Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def smollm2(cache: Path) -> Path:
    """The folder of optimum's export, which is made again only if its requirements change."""
    folder = cache / "smollm2"
    stamp = folder / hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()
    if not stamp.exists():
        print(f"exporting {SMOLLM2} to {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        with TemporaryDirectory(prefix="opserve-bench-") as environment:
            # It borrows this Python's PyTorch and pip.
            _python(sys.executable, "venv", "--system-site-packages", "--without-pip", environment)
            python = f"{environment}/bin/python"
            _python(python, "pip", "install", "--no-compile", "--requirement", REQUIREMENTS)
            task = ["--task", "text-generation-with-past"]
            _python(python, "optimum.exporters.onnx", "--model", SMOLLM2, *task, folder)
        stamp.touch()
    return folder


def _python(python: str, module: str, *arguments: str | Path) -> None:
    done = subprocess.run([python, "-m", module, *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        raise OSError(f"python -m {module} failed:\n{done.stdout}{done.stderr}")
