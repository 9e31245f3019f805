import logging
import subprocess
import sys
from urllib.parse import unquote

from ontal_client import Client, to_dict
from tests.outputs.receivers import PASSWORD, ids, push
from tests.service.models import publish_tiny
from tests.service.scraping import scrape
from tests.service.waiting import wait_for


def test_names_stay_one_level_of_the_topic(broker, registry, recipe, serve, rows):
    publish_tiny(registry, recipe, "odd", classes=["jump/shot #1", "100% +"])
    served = serve(mqtt=[f"{broker.url}/site/1"], model="odd")
    events = push(served.client, rows(), "$yard/+/#\u00e9")
    wait_for(lambda: broker.first_arrivals() == ids(events))
    for (topic, body), event in zip(broker.events(), events, strict=True):
        levels = ["site", "1", "events", event.stream, to_dict(event)["kind"], event.label]
        assert list(map(unquote, topic.split("/"))) == levels and body["data"] == to_dict(event)
    assert {message.qos for message in broker.messages} == {1}
    served.stop()
    wait_for(lambda: broker.statuses() == ["online", "offline"])


def test_delivery_resumes_when_the_broker_restarts(broker, serve, rows, caplog):
    caplog.set_level(logging.DEBUG)
    served = serve(mqtt=[{"url": broker.url, "name": "hub"}], http_port=0)
    sent = ids(push(served.client, rows()))
    wait_for(lambda: broker.first_arrivals() == sent)
    broker.stop()
    waiting = ids(push(served.client, rows(seed=1)))
    wait_for(lambda: scrape(served.server)["ontal_output_backlog", "mqtt/hub"] >= len(waiting))
    broker.start()
    wait_for(lambda: broker.first_arrivals() == sent + waiting)
    wait_for(lambda: scrape(served.server)["ontal_output_backlog", "mqtt/hub"] == 0)
    assert "Events wait for mqtt/hub" in caplog.text and PASSWORD not in caplog.text

    broker.stop()  # with no event to send, it must still come back
    broker.messages.clear()
    broker.start()
    wait_for(lambda: broker.statuses()[-1:] == ["online"])
    broker.publish("ontal/status", "offline")  # as the will of a worker that was frozen
    wait_for(lambda: broker.statuses()[-2:] == ["offline", "online"])


def test_a_wrong_password_is_reported_and_holds_up_no_other(broker, serve, rows, caplog):
    wrong = broker.url.replace(PASSWORD, "wrong-password") + "/other"
    sent = ids(push(serve(mqtt=[wrong, broker.url]).client, rows()))
    wait_for(lambda: broker.first_arrivals() == sent)
    wait_for(lambda: "Not authorized" in caplog.text)
    assert "wrong-password" not in caplog.text


def test_tls_needs_a_trusted_certificate(broker, serve, rows, caplog):
    listed = [{"url": broker.tls_url, "ca": str(broker.ca)}, f"{broker.tls_url}/stranger"]
    sent = ids(push(serve(mqtt=listed).client, rows()))
    wait_for(lambda: broker.first_arrivals() == sent and "certificate verify failed" in caplog.text)
    assert all(message.topic.startswith("ontal/") for message in broker.messages)


def test_a_killed_server_leaves_its_will_and_loses_no_event(broker, registry, serve, rows, home):
    settings = home / "ontal.toml"
    settings.write_text(
        f'model = "tiny"\nport = 0\nlease_seconds = 1\n[[mqtt]]\nurl = "{broker.url}"\n'
    )
    command = [sys.executable, "-m", "ontal", "serve", "--config", settings]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "Listening" in line).split()[-1]
            wait_for(lambda: broker.statuses() == ["online"])
            with Client(address) as client:
                sent = ids(push(client, rows()))
        finally:
            process.kill()
    wait_for(lambda: broker.statuses() == ["online", "offline"])
    serve(mqtt=[broker.url])
    wait_for(lambda: broker.statuses()[-1] == "online" and broker.first_arrivals() == sent)
