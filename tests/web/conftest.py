from tests.browser import open_page  # noqa: F401
from tests.prompts.conftest import recipe, tiny_preview  # noqa: F401
from tests.service.conftest import (  # noqa: F401
    clip,
    http_camera,
    ontal,
    redis,
    registry,
    serve,
    stack,
    store_url,
)
