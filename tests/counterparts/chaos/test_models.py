"""The providers' own SDKs raise what they would for the real fault, and finish a tool loop."""

import json
import sys

import anthropic
import httpx2
import openai
import pytest
from conftest import chaos, write
from google import genai

STATUSES = {
    400: "BadRequestError",
    401: "AuthenticationError",
    403: "PermissionDeniedError",
    404: "NotFoundError",
    429: "RateLimitError",
    500: "InternalServerError",
}
FAULTS = {str(status): {"kind": "http_error", "status_code": status} for status in STATUSES} | {
    "late": {"kind": "latency", "min_ms": 600_000, "max_ms": 600_000},
    **{kind: {"kind": kind} for kind in ("connection_reset", "invalid_json")},
    **{kind: {"kind": kind} for kind in ("stream_cut", "stream_stall", "stream_error")},
}
HELLO = [{"role": "user", "content": "hello"}]
SCHEMA = {"type": "object", "properties": {}}
ANSWER = "AgentBreak mock response."


@pytest.fixture(scope="module")
def url(serve):
    return serve({}, "llm_chat", "model", FAULTS)


@pytest.fixture(scope="module")
def gpt(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0)


@pytest.fixture(scope="module")
def claude(url):
    return anthropic.Anthropic(base_url=url, api_key="k", max_retries=0)


@pytest.fixture(scope="module")
def gemini(url):
    return genai.Client(api_key="k", http_options={"base_url": url})


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request, gpt, claude):
    """An SDK, and a function that asks a model through it."""
    sdk, create, fixed = {
        "chat": (openai, gpt.chat.completions.create, {"messages": HELLO}),
        "responses": (openai, gpt.responses.create, {"input": "hello"}),
        "messages": (anthropic, claude.messages.create, {"messages": HELLO, "max_tokens": 9}),
    }[request.param]
    return sdk, lambda model, **more: create(model=model, **fixed, **more)


@pytest.mark.parametrize("stream", [False, True])
def test_a_status_raises_its_own_class(api, stream):
    sdk, ask = api
    for status, name in STATUSES.items():
        with pytest.raises(getattr(sdk, name)):
            ask(str(status), stream=stream)


def test_a_rate_limit_has_openais_own_code(gpt):
    with pytest.raises(openai.RateLimitError) as raised:
        gpt.responses.create(model="429", input="hello")
    assert raised.value.code == "rate_limit_exceeded"


def test_every_reply_has_an_id_of_its_own(api):
    _, ask = api
    assert ask("m").id != ask("m").id


def test_a_gemini_interaction_ends_its_tool_loop_and_meets_faults(gemini):
    tools = [{"type": "function", "name": "look", "parameters": SCHEMA}]
    asked = gemini.interactions.create(model="m", input="hello", tools=tools)
    result = {"type": "function_result", "call_id": asked.steps[0].id, "result": "7"}
    more = {"model": "m", "tools": tools, "previous_interaction_id": asked.id, "input": [result]}
    assert gemini.interactions.create(**more).output_text == ANSWER
    events = gemini.interactions.create(stream=True, **more)
    assert "".join(it.delta.text for it in events if it.event_type == "step.delta") == ANSWER
    with pytest.raises(Exception, match="injected HTTP 403") as raised:
        gemini.interactions.create(model="403", input="hello")
    assert type(raised.value).__name__ == "PermissionDeniedError"


def test_a_broken_call_raises(api):
    sdk, ask = api
    with pytest.raises(sdk.APIConnectionError):
        ask("connection_reset")
    with pytest.raises(sdk.APITimeoutError):
        ask("late", timeout=0.2)
    with pytest.raises(json.JSONDecodeError):
        ask("invalid_json")


def test_a_broken_stream_raises_after_its_first_event(api):
    sdk, ask = api
    for model, errors, timeout in [
        ("stream_cut", (httpx2.RemoteProtocolError, sdk.APIConnectionError), 60),
        ("stream_error", sdk.APIError, 60),
        ("stream_stall", (httpx2.ReadTimeout, sdk.APITimeoutError), 3),
    ]:
        events = iter(ask(model, stream=True, timeout=timeout))
        next(events)
        with pytest.raises(errors):
            next(events)


def test_gemini_raises_its_own_errors(gemini):
    for model, error in [("429", genai.errors.ClientError), ("500", genai.errors.ServerError)]:
        with pytest.raises(error):
            gemini.models.generate_content(model=model, contents="hello")
    with pytest.raises(genai.errors.ServerError):
        list(gemini.models.generate_content_stream(model="stream_error", contents="hello"))


def test_a_chat_tool_loop_ends(gpt):
    tools = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
    asked = gpt.chat.completions.create(model="m", messages=HELLO, tools=tools).choices[0].message
    result = {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "7"}
    history = [*HELLO, asked, result]
    chunks = gpt.chat.completions.create(model="m", messages=history, tools=tools, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == ANSWER


def test_a_responses_tool_loop_ends(gpt):
    tools = [{"type": "function", "name": "look", "parameters": SCHEMA}]
    asked = gpt.responses.create(model="m", input="hello", tools=tools)
    result = {"type": "function_call_output", "call_id": asked.output[0].call_id, "output": "7"}
    more = {"previous_response_id": asked.id, "input": [result]}
    assert gpt.responses.create(model="m", tools=tools, **more).output_text == ANSWER


def test_an_anthropic_tool_loop_ends(claude):
    fixed = {"model": "m", "max_tokens": 9, "tools": [{"name": "look", "input_schema": SCHEMA}]}
    with claude.messages.stream(messages=HELLO, **fixed) as stream:
        asked = stream.get_final_message()
    result = {"type": "tool_result", "tool_use_id": asked.content[0].id, "content": "7"}
    turns = [{"role": "assistant", "content": asked.content}, {"role": "user", "content": [result]}]
    answered = claude.messages.create(messages=HELLO + turns, **fixed)
    assert (answered.stop_reason, answered.content[0].text) == ("end_turn", ANSWER)


def test_a_gemini_tool_loop_ends(gemini):
    calls = []

    def look() -> int:
        """Looks."""
        calls.append(1)
        return 7

    answered = gemini.models.generate_content(model="m", contents="hi", config={"tools": [look]})
    assert (answered.text, calls) == (ANSWER, [1])


def test_run_points_the_sdks_at_itself_and_their_own_retries_pass(tmp_path):
    fault = {"kind": "http_error", "status_code": 429}
    schedule = {"mode": "periodic", "every": 2, "length": 1}
    scenario = {"name": "limit", "target": "llm_chat", "fault": fault, "schedule": schedule}
    write(tmp_path, "scenarios.yaml", {"scenarios": [scenario]})
    agent = f"""import anthropic, openai
openai.OpenAI().chat.completions.create(model="m", messages={HELLO})
anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages={HELLO})"""
    status, report = chaos(tmp_path, "run", "--", sys.executable, "-c", agent)
    assert (status, report["run_outcome"], report["resilience_score"]) == (0, "PASS", 100)
    assert report["llm"]["fault_recoveries"] == 2
