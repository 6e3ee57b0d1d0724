"""Starts `shapewatch chaos` and real servers for the official SDKs to talk to."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

COUNTERPARTS = Path(__file__).parents[1]
EXAMPLES = COUNTERPARTS.parents[1] / "examples"


def write(folder, name, content):
    (folder / ".agentbreak").mkdir(exist_ok=True)
    (folder / ".agentbreak" / name).write_text(json.dumps(content))


def write_scenarios(folder, target, key, faults):
    """Each fault takes the calls whose `key` is its name."""
    scenarios = [
        {"name": name, "target": target, "match": {key: name} if key else {}, "fault": fault}
        for name, fault in faults.items()
    ]
    write(folder, "scenarios.yaml", {"scenarios": scenarios})


def chaos(folder, *arguments):
    """Returns the exit status and the JSON report."""
    command = ["shapewatch", "chaos", arguments[0], "--json", *map(str, arguments[1:])]
    ended = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, timeout=300)
    return ended.returncode, json.loads(ended.stdout)


def scorecard(url, name):
    with urlopen(f"{url}/_agentbreak/{name}") as response:
        return json.load(response)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts a server, and returns the URL that it prints."""
    started = []

    def start(command, folder=None):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen(command, cwd=folder, text=True, **pipes))
        for line in started[-1].stdout:
            if url := re.search(r"http://127\.0\.0\.1:\d+(/mcp)?", line):
                return url[0]
        raise AssertionError(f"{command} ended")

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def serve(start, tmp_path_factory):
    def serve(application, target, key, faults, registry=None):
        folder = tmp_path_factory.mktemp("chaos")
        write(folder, "application.yaml", application)
        write_scenarios(folder, target, key, faults)
        if registry:
            write(folder, "registry.json", registry)
        return start(["shapewatch", "chaos", "serve", "--listen", "127.0.0.1:0"], folder)

    return serve


@pytest.fixture(scope="module")
def inventory_mcp(start):
    return start([sys.executable, COUNTERPARTS / "inventory_mcp.py", "http"])
