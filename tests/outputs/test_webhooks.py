import base64
import hashlib
import hmac
import json
import logging
import ssl
import time

import pytest

from ontal.events import retention
from ontal.outputs import delivery
from ontal.outputs.service import read_receivers
from ontal.settings import ServerSettings
from ontal_client import COMPLETED, to_dict
from ontal_models.errors import InputError
from tests.outputs.receivers import PASSWORD, ids, push, write_certificate
from tests.service.live_sources import free_ports
from tests.service.scraping import metrics_text, scrape
from tests.service.waiting import wait_for

KEYS = [b"k" * 32, b"n" * 24]
OLD, NEW = (f"whsec_{base64.b64encode(key).decode()}" for key in KEYS)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_RETRY_SECONDS", 0.02)


def test_posts_are_signed_as_the_specification_says(endpoint, serve, rows):
    receiver = endpoint()
    client = serve(webhook=[receiver.url], webhook_secret=f"{OLD}, {NEW}").client
    events = push(client, rows(), 'a "b"/\u00e9: c')
    wait_for(lambda: receiver.accepted() == ids(events))
    for post, event in zip(receiver.posts, events, strict=True):
        id, timestamp = post.headers["webhook-id"], post.headers["webhook-timestamp"]
        signed = f"{id}.{timestamp}.".encode() + post.body
        assert post.headers["webhook-signature"].split() == [
            f"v1,{base64.b64encode(hmac.digest(key, signed, hashlib.sha256)).decode()}"
            for key in KEYS
        ]
        assert abs(int(timestamp) - time.time()) < 300
        data = to_dict(event)
        assert json.loads(post.body) == {
            "id": id,
            "type": f"event.{data['kind']}",
            "timestamp": data["store_time"],
            "data": data,
        }


def test_an_event_is_retried_under_its_id_and_nothing_passes_it(endpoint, serve, rows):
    elsewhere = endpoint()
    statuses = [204, 500, 400, 307, 429, 204]
    receiver = endpoint(statuses=statuses, headers=[("Location", elsewhere.url)])
    sent = ids(push(serve(webhook=[receiver.url], webhook_secret=OLD).client, rows()))
    wait_for(lambda: receiver.accepted() == sent)
    assert [post.headers["webhook-id"] for post in receiver.posts[1:6]] == [sent[1]] * 5
    assert len({post.body for post in receiver.posts[1:6]}) == 1 and not elsewhere.posts


def test_dead_receivers_hold_up_no_other_and_show_their_backlog(endpoint, serve, rows, caplog):
    caplog.set_level(logging.DEBUG)
    good, gone, busy = (
        endpoint(),
        endpoint(status=410),
        endpoint(status=503, headers=[("Retry-After", "900")]),
    )
    urls = {
        "hung": endpoint(status=None).url,
        "closed": f"http://me:{PASSWORD}@127.0.0.1:{free_ports(1)[0]}/{PASSWORD}",
        "gone": gone.url,
        "busy": busy.url,
    }
    listed = [{"url": url, "name": name} for name, url in urls.items()] + [good.url]
    served = serve(webhook=listed, webhook_secret=OLD, http_port=0)
    events = push(served.client, rows())
    wait_for(lambda: good.accepted() == ids(events))
    wait_for(lambda: scrape(served.server)["ontal_output_failures_total", "webhook/closed"] > 3)
    metrics = scrape(served.server)
    for name in urls:
        assert metrics["ontal_output_backlog", f"webhook/{name}"] == len(events)
        assert metrics["ontal_output_backlog_seconds", f"webhook/{name}"] > 0
    assert sorted(v for k, v in metrics.items() if k[0] == "ontal_output_backlog")[0] == 0
    assert len(gone.posts) == len(busy.posts) == 1
    assert caplog.text.count("Events wait for webhook/closed: Connection refused") == 1
    for text in (caplog.text, metrics_text(served.server)):
        assert PASSWORD not in text and OLD.removeprefix("whsec_") not in text


def test_a_cursor_survives_a_restart(store_url, endpoint, serve, rows):
    receiver, settings = endpoint(), {"store": store_url, "webhook_secret": OLD}
    before = serve(**settings)
    push(before.client, rows())  # a new receiver gets only what comes after it
    before.stop()
    first = serve(webhook=[receiver.url], **settings)
    delivered = ids(push(first.client, rows()))
    wait_for(lambda: receiver.accepted() == delivered)
    receiver.status = 500
    waiting = ids(push(first.client, rows(seed=1)))
    first.stop()
    receiver.status = 204
    serve(webhook=[receiver.url.replace(f"me:{PASSWORD}", "me:changed")], **settings)
    wait_for(lambda: receiver.accepted() == delivered + waiting)


def test_one_worker_of_two_delivers_and_the_other_takes_over(redis, endpoint, serve, rows):
    receiver = endpoint()
    settings = {"store": redis.url, "webhook": [receiver.url], "webhook_secret": OLD}
    first, second = serve(**settings), serve(**settings)
    sent = ids(push(second.client, rows()))
    wait_for(lambda: receiver.accepted() == sent)
    first.stop()
    sent += ids(push(second.client, rows(seed=1)))
    wait_for(lambda: receiver.accepted() == sent)
    redis.stop()
    redis.start()
    sent += ids(push(serve(**settings).client, rows(seed=2)))
    wait_for(lambda: list(dict.fromkeys(receiver.accepted())) == sent)


def test_a_receiver_that_retention_overtook_goes_on_loudly(
    endpoint, serve, rows, monkeypatch, caplog
):
    monkeypatch.setattr(retention, "TRIM_EVERY_SECONDS", 0.05)
    receiver = endpoint(status=500)
    served = serve(webhook=[receiver.url], webhook_secret=OLD, retention_events=3)
    sent = ids(push(served.client, rows()))
    wait_for(lambda: len(list(served.client.events())) == 3)
    receiver.status = 204
    wait_for(lambda: receiver.accepted()[-3:] == sent[-3:])
    assert "has missed events that the log no longer keeps" in caplog.text


def test_a_table_chooses_events_and_trusts_a_certificate(endpoint, serve, rows, tmp_path, caplog):
    write_certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    trusted, stranger = endpoint(tls=tls), endpoint(tls=tls)
    table = {"url": trusted.url, "secret": NEW, "ca": str(tmp_path / "cert.pem")}
    table |= {"streams": ["door"], "classes": ["b"], "kinds": ["completed"]}
    client = serve(webhook=[table, stranger.url], webhook_secret=OLD).client
    push(client, rows(), "yard")
    wanted = [e for e in push(client, rows()) if e.kind == COMPLETED and e.label == "b"]
    assert wanted
    wait_for(lambda: trusted.accepted() == ids(wanted))
    wait_for(lambda: "its certificate is not trusted" in caplog.text)
    assert not stranger.posts


URL = f"http://me:{PASSWORD}@127.0.0.1:9/a"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"webhook": [URL], "webhook_secret": ""}, "needs a secret"),
        ({"webhook": [URL], "webhook_secret": PASSWORD}, "needs a secret"),
        ({"webhook": [URL, URL]}, "webhook 2: It is listed twice"),
        ({"webhook": [f"ftp://me:{PASSWORD}@127.0.0.1"]}, "http:// or https://"),
        ({"webhook": [f"http://me:{PASSWORD}/x@127.0.0.1"]}, "percent-encoded"),
        ({"webhook": [{"url": URL, "kinds": [PASSWORD]}]}, "'kinds' is wrong"),
        ({"webhook": [{"url": URL, "secrt": PASSWORD}]}, "did you mean 'secret'"),
        ({"webhook": [{"url": URL, "ca": "/no/such.pem"}]}, "PEM"),
        ({"webhook": [7]}, "'url' is wrong"),
        ({"mqtt": [f"mqtt://me:{PASSWORD}@127.0.0.1:9/a/+"]}, "cannot hold"),
        ({"mqtt": [URL]}, "mqtt:// or mqtts://"),
    ],
)
def test_bad_settings_are_refused_without_their_secrets(settings, message):
    with pytest.raises(InputError, match=message) as failure:
        read_receivers(ServerSettings(**{"webhook_secret": OLD} | settings))
    assert PASSWORD not in str(failure.value)
