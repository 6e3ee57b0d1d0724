"""Starts real programs on loopback, and ends them with the test."""

import socket
import subprocess
import time

import pytest


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def wait_for(what, ask):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            if answer := ask():
                return answer
        except OSError:
            pass
        time.sleep(0.2)
    pytest.fail(f"gave up waiting for {what}")


@pytest.fixture
def start():
    processes = []

    def run(*command, **options):
        processes.append(subprocess.Popen(command, **options))
        return processes[-1]

    yield run
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()
