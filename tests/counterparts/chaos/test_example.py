"""The example agent, and an agent with a hooked Python function, as docs/chaos.md runs them."""

import sys

import pytest
from conftest import EXAMPLES, chaos, write_scenarios

HOOKED = """import shapewatch

@shapewatch.watch("lookup_inventory")
def fetch(sku):
    with open("calls", "a") as calls:
        calls.write(".")
    return {"sku": sku, "available": True}

print("in stock" if fetch("A-104").get("available") else "sold out")"""


@pytest.fixture(scope="module")
def example(start):
    files = ["--bind", "127.0.0.1", "-d", EXAMPLES / "inventory", "0"]
    url = start([sys.executable, "-u", "-m", "http.server", *files])
    agent = [sys.executable, EXAMPLES / "inventory_agent.py"]
    return ["--upstream-env", f"INVENTORY_URL={url}", "--", *agent]


def verdicts(report):
    return {field["path"]: field["verdict"] for field in report["fields"]}


def test_a_sweep_finds_the_default_and_the_fix_fails_loudly(tmp_path, example):
    status, report = chaos(tmp_path, "sweep", *example)
    found = verdicts(report)
    assert (status, found["$.available"], found["$.updated_at"]) == (
        1,
        "silently_wrong",
        "unaffected",
    )
    status, report = chaos(tmp_path, "sweep", "--also", "null,retype", *example, "--fail-closed")
    assert (status, verdicts(report)["$.available"]) == (0, "failed_loudly")


def test_exiting_0_under_an_envelope_is_no_pass(tmp_path, example):
    write_scenarios(tmp_path, "tool", None, {"wrap": {"kind": "envelope"}})
    report = chaos(tmp_path, "run", *example)[1]
    assert (report["command"]["exit_code"], report["run_outcome"]) == (0, "DEGRADED")
    assert report["unverified"]


def test_a_hooked_function_is_swept_without_being_called_again(tmp_path):
    report = chaos(tmp_path, "sweep", "--", sys.executable, "-c", HOOKED)[1]
    assert verdicts(report) == {"$.available": "silently_wrong", "$.sku": "unaffected"}
    assert (tmp_path / "calls").read_text() == "."


def test_a_refused_function_does_not_run(tmp_path):
    write_scenarios(tmp_path, "in_process", None, {"reset": {"kind": "connection_reset"}})
    status, report = chaos(tmp_path, "run", "--", sys.executable, "-c", HOOKED)
    assert (status, report["in_process"]["upstream_failures"]) == (1, 1)
    assert not (tmp_path / "calls").exists()
