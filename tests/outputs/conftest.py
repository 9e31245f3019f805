from contextlib import closing

import pytest

from tests.outputs.receivers import Endpoint, Mosquitto
from tests.service.conftest import (  # noqa: F401
    ontal,
    recipe,
    redis,
    registry,
    rows,
    serve,
    stack,
    store_url,
)


@pytest.fixture
def endpoint(stack):  # noqa: F811
    return lambda **behaviour: stack.enter_context(closing(Endpoint(**behaviour)))


@pytest.fixture
def broker(tmp_path):
    """Ask for it before `serve`, so that it outlasts the servers."""
    with closing(Mosquitto(tmp_path / "mosquitto")) as server:
        yield server
