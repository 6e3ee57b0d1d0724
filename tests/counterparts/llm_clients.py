"""Has each provider's official SDK hold a conversation with a tool call, whole and streamed.

Usage: llm_clients.py '{"openai": URL, "anthropic": URL, ...}'. Each URL is an origin.
It prints the final answers as JSON, and fails if a reply or a refusal is not what the SDK expects.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import anthropic
import groq
import openai
from google import genai

URLS: dict[str, str] = json.loads(sys.argv[1])
KEY = "key-that-works"
MODEL = "credulous"
ASK = {"role": "user", "content": "How many lamps are left?"}
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
ARGUMENTS = {"query": "as asked"}
RESULT = '{"left":7}'


def refuses(status: int, call: Callable[[], object]) -> None:
    try:
        call()
    except (openai.APIStatusError, anthropic.APIStatusError, groq.APIStatusError) as error:
        assert error.status_code == status and "message" in str(error.body), error
    except genai.errors.APIError as error:
        assert error.code == status and error.message, error
    else:
        raise AssertionError(f"expected a {status}")


def chat(client: Any) -> list[str]:
    tools = [{"type": "function", "function": {"name": "stock", "parameters": SCHEMA}}]

    def ask(*messages: object, stream: bool = False, key: str = KEY) -> Any:
        create = client.with_options(api_key=key).chat.completions.create
        return create(model=MODEL, tools=tools, messages=[ASK, *messages], stream=stream)

    turn = ask().choices[0].message
    call = turn.tool_calls[0]
    fragments = [it for chunk in ask(stream=True) for it in chunk.choices[0].delta.tool_calls or []]
    streamed = "".join(it.function.arguments for it in fragments)
    assert json.loads(streamed) == json.loads(call.function.arguments) == ARGUMENTS
    result = {"role": "tool", "tool_call_id": call.id, "content": RESULT}
    refuses(400, lambda: ask(turn))
    refuses(401, lambda: ask(key="mistyped"))
    refuses(429, lambda: ask(key="key-at-its-limit"))
    pieces = [chunk.choices[0].delta.content or "" for chunk in ask(turn, result, stream=True)]
    return [ask(turn, result).choices[0].message.content, "".join(pieces)]


def responses(client: openai.OpenAI) -> list[str]:
    tools = [{"type": "function", "name": "stock", "parameters": SCHEMA, "strict": False}]

    def whole(*items: object) -> Any:
        return client.responses.create(model=MODEL, tools=tools, input=[ASK, *items])

    def streamed(*items: object) -> Any:
        with client.responses.stream(model=MODEL, tools=tools, input=[ASK, *items]) as stream:
            return stream.get_final_response()

    reasoning, call = whole().output
    assert json.loads(streamed().output[1].arguments) == json.loads(call.arguments) == ARGUMENTS
    result = {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}
    refuses(400, lambda: whole(call, result))
    return [ask(reasoning, call, result).output_text for ask in (whole, streamed)]


def messages(client: anthropic.Anthropic) -> list[str]:
    options = {
        "model": MODEL,
        "max_tokens": 100,
        "tools": [{"name": "stock", "input_schema": SCHEMA}],
    }

    def whole(*turns: object) -> Any:
        return client.messages.create(**options, messages=[ASK, *turns])

    def streamed(*turns: object) -> Any:
        with client.messages.stream(**options, messages=[ASK, *turns]) as stream:
            return stream.get_final_message()

    thinking, call = whole().content
    assert streamed().content[1].input == call.input == ARGUMENTS
    block = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    result = {"role": "user", "content": [block]}
    refuses(400, lambda: whole({"role": "assistant", "content": [call]}, result))
    refuses(401, client.with_options(api_key="mistyped").models.list)
    turn = {"role": "assistant", "content": [thinking, call]}
    return [ask(turn, result).content[0].text for ask in (whole, streamed)]


def gemini(url: str) -> list[str]:
    client, stranger = (
        genai.Client(api_key=key, http_options={"base_url": url}) for key in (KEY, "mistyped")
    )
    tools = [{"function_declarations": [{"name": "stock", "parameters_json_schema": SCHEMA}]}]
    options = {"model": MODEL, "config": {"tools": tools}}
    ask = {"role": "user", "parts": [{"text": ASK["content"]}]}
    turn = client.models.generate_content(**options, contents=[ask]).candidates[0].content
    call = turn.parts[0].function_call
    assert call.args == ARGUMENTS
    response = {"name": call.name, "response": json.loads(RESULT)}
    result = {"role": "user", "parts": [{"function_response": response}]}
    unsigned = {"role": "model", "parts": [{"function_call": call}]}
    refuses(
        400, lambda: client.models.generate_content(**options, contents=[ask, unsigned, result])
    )
    refuses(400, stranger.models.list)
    whole = client.models.generate_content(**options, contents=[ask, turn, result])
    stream = client.models.generate_content_stream(**options, contents=[ask, turn, result])
    return [whole.text, "".join(chunk.text for chunk in stream)]


def connect(sdk: Any, url: str) -> Any:
    # Strict validation makes the SDK check each reply against its own types.
    return sdk(base_url=url, api_key=KEY, max_retries=0, _strict_response_validation=True)


answers = {
    "chat": chat(connect(openai.OpenAI, URLS["openai"] + "/v1")),
    "responses": responses(connect(openai.OpenAI, URLS["openai"] + "/v1")),
    "anthropic": messages(connect(anthropic.Anthropic, URLS["anthropic"])),
    "gemini": gemini(URLS["gemini"]),
    "groq": chat(connect(groq.Groq, URLS["groq"])),
    # DeepSeek has no SDK of its own, and tells its users to take OpenAI's.
    "deepseek": chat(connect(openai.OpenAI, URLS["deepseek"])),
}
assert all(pair == [f"It says {RESULT}"] * 2 for pair in answers.values()), answers
print(json.dumps(answers))
