from tests.service.conftest import (  # noqa: F401
    clip,
    http_camera,
    ontal,
    recipe,
    redis,
    registry,
    rows,
    serve,
    stack,
)
