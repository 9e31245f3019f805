"""/livez and /readyz, which need no token."""

from collections.abc import Callable

from aiohttp import web

PATHS = LIVENESS, READINESS = "/livez", "/readyz"


def probe_routes(
    why_not_live: Callable[[], str], why_not_ready: Callable[[], str]
) -> list[web.RouteDef]:
    return [_probe(LIVENESS, why_not_live), _probe(READINESS, why_not_ready)]


def starting_application() -> web.Application:
    """Answers while the model downloads and loads, so that nothing takes the server for dead."""

    async def refuse(request: web.Request) -> web.Response:
        return web.Response(status=503, text="The server is starting.", headers={"Refresh": "2"})

    application = web.Application()
    application.add_routes(probe_routes(lambda: "", lambda: "starting"))
    application.router.add_route("*", "/{path:.*}", refuse)
    return application


def _probe(path: str, why_not: Callable[[], str]) -> web.RouteDef:
    async def answer(request: web.Request) -> web.Response:
        reason = why_not()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    return web.get(path, answer)
