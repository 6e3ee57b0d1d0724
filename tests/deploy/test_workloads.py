"""Each way to run the daemon passes its own tool's checks, and its command line really serves."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen
from xml.etree import ElementTree

import pytest
import yaml
from conftest import free_address, wait_for

ROOT = Path(__file__).parents[2]
CHART = "deploy/helm/shapewatch"
SECRET = {
    "SHAPEWATCH_TOKEN": "send",
    "SHAPEWATCH_ADMIN_TOKEN": "admin",
    "GRAFANA_PASSWORD": "grafana",
    "ALERT_WEBHOOK_URL": f"http://{free_address()}",
}


def run(*command, cwd=ROOT):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | SECRET, text=True, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def serve(start, tmp_path):
    """Runs a deployment's arguments on a local port and folder, and returns its metrics."""

    def serving(arguments):
        address = free_address()
        line = shlex.join(arguments).replace("/var/lib/shapewatch", str(tmp_path / "data"))
        line = re.sub(r" --listen[ =]0\.0\.0\.0:7433", "", line)
        start(
            "shapewatch",
            *shlex.split(line),
            "--listen",
            address,
            cwd=tmp_path,
            env=os.environ | SECRET,
        )
        scrape = Request(f"http://{address}/metrics", headers={"Authorization": "Bearer send"})
        wait_for("a healthy daemon", lambda: b"shapewatch_healthy 1" in urlopen(scrape).read())

    return serving


def mount(manifests, folder):
    """Validates Kubernetes objects, lays out their ConfigMap, and returns them by kind."""
    (folder / "all.yaml").write_text(manifests)
    run("kubernetes-validate", "--strict", folder / "all.yaml")
    kinds = {one["kind"]: one for one in yaml.safe_load_all(manifests) if one}
    pod = kinds["Deployment"]["spec"]["template"]["spec"]
    for item in pod["volumes"][0]["configMap"]["items"]:
        file = folder / item["path"]
        file.parent.mkdir(exist_ok=True)
        file.write_text(kinds["ConfigMap"]["data"][item["key"]])
    run("shapewatch", "check", cwd=folder)
    return kinds, pod


def helm(*settings):
    settings = ["--set=image.repository=shapewatch", *settings]
    run("helm", "lint", "--strict", CHART, *settings)
    return run("helm", "template", "shapewatch", CHART, *settings)


def test_the_chart_on_sqlite(serve, tmp_path):
    files = {
        "probes.inventory": "probes/inventory.yaml",
        "alerts.on-call": "alerts/on-call.yaml",
        "baselines.lookup_inventory@staging": "baselines/lookup_inventory.yaml",
    }
    settings = [f"--set-file={key}={file}" for key, file in files.items()]
    kinds, pod = mount(helm("--set=config.env=staging", *settings), tmp_path)
    assert "PersistentVolumeClaim" in kinds
    for key, file in files.items():
        assert (tmp_path / f"{key.replace('.', '/')}.yaml").read_text() == (ROOT / file).read_text()
    (container,) = pod["containers"]
    assert container["readinessProbe"]["httpGet"]["path"] == "/health"
    assert "tcpSocket" in container["livenessProbe"] and "startupProbe" not in container
    serve(container["args"])
    with pytest.raises(AssertionError, match="store=postgres"):
        helm("--set=replicas=2")


def test_the_chart_as_a_monitored_fleet(tmp_path):
    rules = ROOT / "deploy/prometheus/rules.yaml"
    settings = "--set=store=postgres,replicas=3,monitoring.enabled=true,monitoring.labels.a=b"
    kinds, pod = mount(helm(settings, f"--set-file=monitoring.rules={rules}"), tmp_path)
    assert "PersistentVolumeClaim" not in kinds
    assert "PodDisruptionBudget" in kinds
    assert pod["containers"][0]["env"][0]["name"] == "SHAPEWATCH_DATABASE"
    assert kinds["ServiceMonitor"]["metadata"]["labels"]["a"] == "b"
    assert kinds["PrometheusRule"]["spec"] == yaml.safe_load(rules.read_text())


def test_the_sidecar(serve, tmp_path):
    _, pod = mount((ROOT / "deploy/kubernetes/sidecar.yaml").read_text(), tmp_path)
    serve(pod["initContainers"][0]["args"])


def test_the_dockerfile(serve):
    assert run("dockerfile-utils", "lint", "deploy/Dockerfile").strip() == ""
    serve(json.loads((ROOT / "deploy/Dockerfile").read_text().split("\nCMD ")[1]))


def test_the_compose_file():
    services = yaml.safe_load(run("docker-compose", "-f", "deploy/compose.yaml", "config"))[
        "services"
    ]
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(Path(v["source"]).exists() for v in service["volumes"] if v["type"] == "bind")


def test_the_systemd_unit(serve, tmp_path):
    text = (ROOT / "deploy/systemd/shapewatch.service").read_text()
    unit = tmp_path / "shapewatch.service"
    unit.write_text(text.replace("/usr/local/bin/shapewatch", shutil.which("shapewatch")))
    assert unit.name not in run("systemd-analyze", "verify", unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)
    serve(re.search("ExecStart=(.*)", text)[1].split()[1:])


def test_the_ci_example(start, tmp_path, monkeypatch):
    item = '{"sku": "A-104", "available": true, "quantity": 3}'
    files = {
        "items/PROBE-1": item,
        "items/A-104": item,
        "run-agent": f"#!/bin/sh\npython3 {shlex.quote(str(ROOT / 'examples/inventory_agent.py'))}",
        "check-answer": "#!/bin/sh\ngrep -q 'in stock'",
        "probes/inventory.yaml": (ROOT / "probes/inventory.yaml").read_text(),
        ".agentbreak/scenarios.yaml": """
            scenarios:
              - name: refusal
                target: tool
                fault: {kind: http_error, status_code: 503}
                schedule: {mode: periodic, every: 2, length: 1}""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    host, port = free_address().split(":")
    start("python3", "-m", "http.server", "--bind", host, port, cwd=tmp_path)
    wait_for("the API", lambda: urlopen(f"http://{host}:{port}").read())
    monkeypatch.setenv("INVENTORY_URL", f"http://{host}:{port}")

    workflow = yaml.safe_load((ROOT / "deploy/ci/github-actions.yaml").read_text())
    for step in workflow["jobs"]["contracts"]["steps"]:
        if step.get("run", "").startswith("shapewatch"):
            run("sh", "-c", step["run"], cwd=tmp_path)
    for report in ["probes.xml", "chaos.xml"]:
        assert ElementTree.parse(tmp_path / report).getroot().get("failures") == "0"
