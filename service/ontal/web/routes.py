"""What the HTTP port serves, and the role that each path needs."""

from functools import partial
from pathlib import Path

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ontal.ingest.cameras import Cameras
from ontal.ingest.streams import Streams
from ontal.pages.assets import add_page
from ontal.pages.guard import add_same_site_headers, guard
from ontal.pages.origins import same_origin_only
from ontal.rpc.access import Access
from ontal.web import events, managing, marking, probes, watching
from ontal.web.clips import send_clip
from ontal.web.uploads import Uploads
from ontal_models.prompts.actions import NOTICE

# Any other GET needs the read role, and any other change the admin role.
ROLE_OF_PATH = {"/api/pictures": "read", "/api/detections": "push"}


def serving_application(streams: Streams, cameras: Cameras, access: Access) -> web.Application:
    pipeline, settings = streams.pipeline, streams.pipeline.settings

    async def about(request: web.Request) -> web.Response:
        token = request.headers.get("Authorization", "")
        facts = {
            "roles": [role for role in ("push", "admin") if not access.refusal(token, role)],
            "worker": pipeline.worker,
            "has_default": bool(settings.model or settings.actions),
            "clips": bool(settings.clips),
            "preview_notice": NOTICE,
        }
        return web.json_response(facts)

    async def metrics(request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(pipeline.metrics.registry), headers=headers)

    application = web.Application()
    page = add_page(application, Path(__file__).with_name("static"))
    public = dict.fromkeys([*page, *probes.PATHS])
    application.middlewares.extend([same_origin_only, guard(access, public | ROLE_OF_PATH)])
    application.on_response_prepare.append(add_same_site_headers)
    application.add_routes(
        [
            *probes.probe_routes(pipeline.health.why_not_live, pipeline.health.why_not_ready),
            web.get("/metrics", metrics),
            web.get("/clips/{name}", partial(send_clip, pipeline.clips)),
            web.get("/api/about", about),
            web.get("/api/live", partial(watching.send_live, pipeline, cameras), allow_head=False),
            web.post("/api/pictures", partial(watching.send_pictures, streams)),
            web.get("/api/events/older", partial(events.send_older, pipeline)),
            web.get("/api/events/newer", partial(events.send_newer, pipeline.log)),
            web.get("/api/events.{suffix:csv|json}", partial(events.send_export, pipeline.log)),
            web.post("/api/streams", partial(managing.add_camera, cameras)),
            web.delete("/api/streams", partial(managing.remove_stream, cameras)),
            web.get("/api/models", managing.send_models),
            web.post("/api/promotions", managing.promote),
            web.get("/api/marks", marking.send_marks),
            web.post("/api/marks", partial(marking.mark, pipeline.clips)),
            web.post("/api/detections", Uploads(streams).detect),
        ]
    )
    return application
