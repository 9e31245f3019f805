from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families


def metrics_text(server, token=None, context=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
    with opener.open(Request(f"{server.http_url}/metrics", headers=headers)) as response:
        return response.read().decode()


def scrape(server):
    """Values by name, or by a tuple of the name and its labels' values."""
    return {
        (sample.name, *sample.labels.values()) if sample.labels else sample.name: sample.value
        for family in text_string_to_metric_families(metrics_text(server))
        for sample in family.samples
    }
