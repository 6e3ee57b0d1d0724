import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import shapewatch


def test_a_retry_repeats_the_key_and_the_content(server):
    server.statuses += [503, 429]
    shapewatch.record("tool", 1)
    assert len(server.calls()) == 1
    assert len(server.attempts) == 3
    assert len({(headers["Idempotency-Key"], body) for headers, body in server.attempts}) == 1


def test_threads_lose_nothing_and_batches_stay_small(server):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: shapewatch.record("tool", [n, "x" * 1000]), range(4000)))
    assert sorted(call["body"][0] for call in server.calls()) == list(range(4000))
    assert max(len(body) for _, body in server.attempts) <= 1 << 20


def test_a_stalled_daemon_fills_a_bounded_queue_and_later_hears_of_the_drops(server):
    shapewatch.record("tool", "reports the drops of earlier tests")
    assert shapewatch.flush(30)
    server.attempts.clear()
    server.stored.clear()
    server.answering.clear()
    shapewatch.configure(max_queue_bytes=10_000)
    before = shapewatch.dropped()
    for _ in range(100):
        shapewatch.record("tool", "x" * 1000)
    assert shapewatch.dropped() - before == 91
    assert not shapewatch.flush(0.05)
    server.answering.set()
    assert len(server.calls()) == 9
    shapewatch.record("tool", 1)
    assert len(server.calls()) == 10
    assert sum(int(headers.get("Shapewatch-Dropped", 0)) for headers, _ in server.attempts) == 91


def test_a_refusal_is_not_retried_and_is_logged_once(server):
    server.statuses += [401, 401]
    script = """
        for n in range(3):
            shapewatch.record("tool", n)
            print(shapewatch.flush(30))
    """
    done = server.run(script, SHAPEWATCH_TOKEN="s3cret")
    assert done.stdout.split() == ["False", "False", "True"]
    assert done.stderr.count("\n") == 1 and "HTTP 401" in done.stderr
    headers, _ = server.attempts[2]
    assert (headers["Authorization"], headers["Shapewatch-Dropped"]) == ("Bearer s3cret", "2")


def test_a_dead_daemon_costs_one_warning(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        done = server.run("print(shapewatch.watch('tool')(lambda: 7)())", SHAPEWATCH_URL=url)
    assert done.stdout == "7\n"
    assert done.stderr.count("\n") == 1 and "dropped 1 call" in done.stderr


def test_a_stalled_daemon_does_not_hold_the_exit(server):
    server.answering.clear()
    assert "before exit" in server.run("shapewatch.record('tool', 1)").stderr


def test_the_exit_flushes_with_labels_from_the_environment(server):
    server.run("shapewatch.record('tool', 1)", SHAPEWATCH_ENV="staging", SHAPEWATCH_AGENT="shop")
    assert [(call["env"], call["agent"]) for call in server.calls()] == [("staging", "shop")]


@pytest.mark.parametrize(
    "fork",
    [
        "os.wait() if os.fork() else (child(), sys.exit())",
        "p = multiprocessing.get_context('fork').Process(target=child); p.start(); p.join()",
    ],
)
def test_parent_and_child_each_deliver_their_own_calls_once(server, fork):
    server.run(f"""
        import multiprocessing, os, sys
        child = lambda: shapewatch.record("child", 1)
        shapewatch.record("before", 1)
        {fork}
        shapewatch.record("after", 1)
    """)
    assert sorted(call["tool"] for call in server.calls()) == ["after", "before", "child"]
