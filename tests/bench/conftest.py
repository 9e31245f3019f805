from tests.service.conftest import ontal, recipe, registry, serve, stack  # noqa: F401
