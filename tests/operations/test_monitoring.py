"""The metrics, alerts and dashboard, in a real Prometheus that scrapes a real server."""

import json
import math
import re
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from ontal import metrics
from ontal_client import StreamConfig, features
from tests.operations.programs import ROOT, program, run
from tests.outputs.receivers import Endpoint
from tests.service.live_sources import accepts, free_ports
from tests.service.scraping import metrics_text, scrape
from tests.service.waiting import wait_for

TOKEN = "a-token-of-some-length"
WEBHOOK_SECRET = "whsec_" + "A" * 32
DEPLOY = ROOT / "deploy"
ALERTS = DEPLOY / "prometheus" / "alerts.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


class Prometheus:
    """With the settings of deploy/, but on loopback and in a hurry."""

    def __init__(self, folder, target):
        settings = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
        settings["global"] = {"scrape_interval": "250ms", "evaluation_interval": "1s"}
        settings["rule_files"] = [str(ALERTS.parent / name) for name in settings["rule_files"]]
        [job] = settings["scrape_configs"]
        job["authorization"]["credentials_file"] = "token"
        job["static_configs"] = [{"targets": [target]}]
        (folder / "token").write_text(TOKEN)
        (folder / "prometheus.yml").write_text(yaml.dump(settings))
        [self._port] = free_ports(1)
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"
        self._process = subprocess.Popen(
            [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{self._port}"],
            cwd=folder,
        )
        wait_for(lambda: accepts(self._port))

    def has_data(self, query):
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("GET", f"/api/v1/query?{urlencode({'query': query})}")
            response = connection.getresponse()
            if response.status == 503:  # it is still starting
                return False
            answer = json.load(response)
        assert answer["status"] == "success", (query, answer)
        return any(not math.isnan(float(each["value"][1])) for each in answer["data"]["result"])

    def close(self):
        self._process.kill()
        self._process.wait()


def dashboard_queries():
    """As Grafana sends them, but without a stand-in for no data."""
    dashboard = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
            yield query.removesuffix(" or vector(0)")
    yield re.fullmatch(r"label_values\((\w+), \w+\)", dashboard["templating"]["list"][1]["query"])[
        1
    ]


def alert_queries():
    """What each alert compares with its threshold."""
    for rule in RULES:
        yield re.fullmatch(r"(.*) (==|>) [\d.]+", rule["expr"])[1].replace(" or vector(0)", "")


@pytest.fixture
def busy_server(serve, http_camera, stack):
    """It has a camera that works, one that does not, clips and a receiver."""
    webhook = stack.enter_context(closing(Endpoint()))
    served = serve(
        token=TOKEN,
        read_token=TOKEN,
        http_port=0,
        clips=True,
        webhook=[webhook.url],
        webhook_secret=WEBHOOK_SECRET,
        camera=[f"hall={http_camera().url}", f"stairs=http://127.0.0.1:{free_ports(1)[0]}/"],
    )
    wait_for(lambda: webhook.posts)
    return served.server


def test_every_query_finds_data_and_every_metric_is_well_named_and_documented(
    busy_server, tmp_path, stack
):
    target = busy_server.http_url.removeprefix("http://")
    prometheus = stack.enter_context(closing(Prometheus(tmp_path, target)))
    for query in [*dashboard_queries(), *alert_queries()]:
        print(query)  # so that a failure shows which
        wait_for(lambda: prometheus.has_data(query))  # noqa: B023
    wait_for(lambda: prometheus.has_data('ALERTS{alertname="OntalCameraOffline",stream="stairs"}'))

    text = metrics_text(busy_server, TOKEN)
    run("promtool", "check", "metrics", input=text)
    served = {
        family.name + "_total" * (family.type == "counter")
        for family in text_string_to_metric_families(text)
        if family.name.startswith("ontal_") and not family.name.endswith("_created")
    }
    assert served == set(re.findall(r"`(ontal_\w+)`", (ROOT / "docs/deployment.md").read_text()))


def test_each_alert_fires_when_it_should_and_not_before():
    cases = ROOT / "tests" / "operations" / "alert_cases.yml"
    run("promtool", "test", "rules", cases)
    checks = [
        check
        for case in yaml.safe_load(cases.read_text())["tests"]
        for check in case["promql_expr_test"]
    ]
    for rule in RULES:
        assert f'"{rule["alert"]}"' in str([check["exp_samples"] for check in checks])


def test_a_class_is_counted_from_zero_and_classes_are_bounded(serve, rows, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_CLASSES", 1)
    served = serve(http_port=0)
    list(served.client.push(StreamConfig(id="empty"), features(rows(1))))
    assert ("ontal_events_total", "completed", "a") in scrape(served.server)
    assert scrape(served.server)["ontal_events_total", "offline", ""] == 0
    events = list(served.client.push(StreamConfig(id="full"), features(rows())))
    values = scrape(served.server)
    assert ("ontal_events_total", "completed", "b") not in values
    assert values["ontal_events_total", "completed", "(other)"] > 0
    assert sum(values[key] for key in values if key[0] == "ontal_events_total") >= len(events)
