import pytest

from tests.support.models import add_model


@pytest.fixture
def serve_model(start, repository):
    """Starts a server with one model, "m"."""

    def serve(config, model, *flags):
        add_model(repository, "m", config, model)
        control = ["--model-control-mode=explicit", "--load-model=*"]
        return start(f"--model-repository={repository}", *control, *flags)

    return serve
