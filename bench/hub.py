"""Trained models from Hugging Face, as ONNX files."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUIREMENTS = Path(__file__).with_name("optimum.txt")


def minilm() -> Path:
    return Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def smollm2(cache: Path) -> Path:
    return _decoder(SMOLLM2, cache, cache / "smollm2")


def distilgpt2(cache: Path) -> Path:
    return _decoder("distilbert/distilgpt2", cache, cache / "distilgpt2-with-past")


def _decoder(name: str, cache: Path, folder: Path) -> Path:
    """The folder of optimum's export, which is made again only if its requirements change."""
    stamp = folder / hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()
    if not stamp.exists():
        print(f"exporting {name} to {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        task = ["--task", "text-generation-with-past"]
        optimum(cache, "optimum.exporters.onnx", "--model", name, *task, folder)
        stamp.touch()
    return folder


def optimum(cache: Path, module: str, *arguments: str | Path) -> None:
    """Runs one of optimum's programs, in an environment that is made in `cache` on first use."""
    environment = cache / "optimum"
    python = environment / "bin/python"
    stamp = (
        environment
        / hashlib.sha256(REQUIREMENTS.read_bytes() + bytes(Path(sys.prefix))).hexdigest()
    )
    if not stamp.exists():
        # It borrows this Python's PyTorch and pip.
        flags = ["--clear", "--system-site-packages", "--without-pip"]
        _python(sys.executable, "venv", *flags, environment)
        _python(python, "pip", "install", "--no-compile", "--requirement", REQUIREMENTS)
        stamp.touch()
    _python(python, module, *arguments)


def _python(python: str | Path, module: str, *arguments: str | Path) -> None:
    done = subprocess.run([python, "-m", module, *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        raise OSError(f"python -m {module} failed:\n{done.stdout}{done.stderr}")
