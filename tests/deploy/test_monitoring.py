"""A real Prometheus scrapes the demo: the rules fire, and every Grafana query finds data."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
from conftest import free_address, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def failing_webhook():
    # A handler without methods answers 501.
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def get(address, path, **query):
    with urlopen(f"http://{address}{path}?{urlencode(query)}", timeout=30) as response:
        return json.load(response)


def test_rules_fire_and_panels_fill(start, failing_webhook, tmp_path):
    daemon, prometheus, alertmanager = free_address(), free_address(), free_address()
    # The shipped files, with local addresses and every wait cut to a second.
    local = {
        "shapewatch:7433": daemon,
        "alertmanager:9093": alertmanager,
        "/run/secrets/shapewatch_token": str(tmp_path / "token"),
        r"(for|_interval|_wait): \w+": r"\1: 1s",
    }
    for file in (DEPLOY / "prometheus").iterdir():
        text = file.read_text()
        for pattern, replacement in local.items():
            text = re.sub(pattern, replacement, text)
        (tmp_path / file.name).write_text(text)
    (tmp_path / "token").write_text("send")

    variables = {"SHAPEWATCH_TOKEN": "send", "ALERT_WEBHOOK_URL": failing_webhook}
    demo = start("shapewatch", "demo", "--listen", daemon, env=os.environ | variables)
    start(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        f"--web.listen-address={prometheus}",
        cwd=tmp_path,
    )
    start(
        "prometheus-alertmanager",
        "--config.file=alertmanager.yml",
        "--storage.path=alerts",
        "--cluster.listen-address=",
        f"--web.listen-address={alertmanager}",
        cwd=tmp_path,
    )

    def is_firing(name):
        labels = [alert["labels"] for alert in get(alertmanager, "/api/v2/alerts")]
        return (name, "critical") in [(one["alertname"], one["severity"]) for one in labels]

    def query(expression):
        return get(prometheus, "/api/v1/query", query=expression)["data"]["result"]

    for name in ["ShapewatchOpenIncidents", "ShapewatchCannotDeliver"]:
        wait_for(name, lambda name=name: is_firing(name))

    dashboard = (DEPLOY / "grafana/dashboard.json").read_text()
    for metric in set(
        re.findall(r"shapewatch_\w+", dashboard + (tmp_path / "rules.yaml").read_text())
    ):
        wait_for(metric, lambda metric=metric: query(metric))
    dashboard = re.sub(r"\$(tool|env)", ".*", dashboard).replace("$__rate_interval", "1m")
    expressions = [t["expr"] for panel in json.loads(dashboard)["panels"] for t in panel["targets"]]
    assert expressions
    for expression in expressions:
        wait_for(expression, lambda expression=expression: query(expression))

    wait_for("a live daemon", lambda: not is_firing("ShapewatchDown"))
    demo.terminate()
    wait_for("ShapewatchDown", lambda: is_firing("ShapewatchDown"))
