from contextlib import ExitStack, closing

import pytest

from tests.server.access.calling import ALICE, BOB, Caller
from tests.support.certificates import Authority
from tests.support.models import add_model, plus


def batching(size, seconds):
    delay = seconds * 10**6
    return f"max_batch_size: {size} dynamic_batching {{ max_queue_delay_microseconds: {delay} }}"


@pytest.fixture
def models(tmp_path):
    """The flag. Each model adds 1: `pairs` once a second request has come, and `slow` after 8 s."""
    folder = tmp_path / "models"
    add_model(folder, "plus", None, plus(1))
    add_model(folder, "pairs", batching(2, 3600), plus(1))
    add_model(folder, "slow", batching(64, 8), plus(1))
    return f"--model-repository={folder}"


@pytest.fixture
def tokens(tmp_path):
    """The flag."""
    (tmp_path / "tokens").write_text(f"{ALICE}\n{BOB}\n")
    return f"--token-file={tmp_path / 'tokens'}"


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def identity(authority):
    return authority.issue("server")


@pytest.fixture(scope="session")
def tls(identity):
    return [f"--tls-cert={identity.cert}", f"--tls-key={identity.key}"]


@pytest.fixture(scope="session")
def mutual_tls(tls, authority):
    return [*tls, f"--tls-client-ca={authority.cert}"]


@pytest.fixture
def caller(start):
    """Makes callers, which hang up before the test's servers stop."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            closing(Caller(*arguments, **options))
        )
