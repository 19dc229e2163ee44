from pathlib import Path

import pytest

CUDA_ON_HOST = Path(__file__).parents[4] / "kernels/cuda/libopserve_cuda_on_host.so"


@pytest.fixture
def start_on_harness(start):
    """The other options are the harness's environment variables."""

    def start_one(*flags, backend="cuda", ready=True, **variables):
        flags = [f"--backend={backend}", f"--cuda-library={CUDA_ON_HOST}", "--device=1", *flags]
        return start(
            *flags, ready=ready, env={name: str(value) for name, value in variables.items()}
        )

    return start_one
