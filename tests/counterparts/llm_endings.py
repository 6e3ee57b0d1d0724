"""Prints each way in which a provider ends or refuses a reply, built from its SDK's own types.

Every ending that an SDK lists is here, so a release that adds one puts it to the test.
"""

import json
from typing import get_args

import anthropic.types as claude
import groq.types.chat
import openai.types.chat
from google.genai import interactions
from google.genai import types as gemini
from openai.types import ErrorObject, responses

NATURAL = {"stop", "end_turn", "stop_sequence", "tool_use", "tool_calls", "function_call"}
KINDS = dict.fromkeys([*NATURAL, "completed", "requires_action"], "whole") | {
    "malformed_function_call": "bad call",
    "unexpected_tool_call": "bad call",
    "pup_limited_disabled": "disabled",
    "insufficient_system_resource": "overloaded",
    "server_error": "overloaded",
    "rate_limit_exceeded": "rate limited",
}
REFUSALS = {429: "rate limited", 503: "overloaded"}
replies = []


def dump(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def words(annotation):
    """The strings of a Literal, however it is wrapped."""
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in words(part)]


def choices(model, field):
    return words(model.model_fields[field].annotation)


def ends(provider, api, reason, body):
    kind = KINDS.get(reason.lower(), "cut off")
    replies.append({"through": [provider, api], "status": 200, "body": body, "is": kind})


def refuses(provider, status, body):
    kind = REFUSALS.get(status, "overloaded")
    replies.append({"through": [provider, None], "status": status, "body": body, "is": kind})


for reason in words(claude.StopReason):
    fixed = {"id": "m", "model": "m", "role": "assistant", "type": "message", "content": []}
    usage = claude.Usage(input_tokens=1, output_tokens=1)
    ends("anthropic", None, reason, dump(claude.Message(stop_reason=reason, usage=usage, **fixed)))
for status, error in [
    (429, claude.RateLimitError(type="rate_limit_error", message="no")),
    (529, claude.OverloadedError(type="overloaded_error", message="no")),
]:
    refuses("anthropic", status, dump(claude.ErrorResponse(type="error", error=error)))

for provider, sdk in [("openai", openai), ("deepseek", openai), ("groq", groq)]:
    chat = sdk.types.chat
    for reason in choices(chat.chat_completion.Choice, "finish_reason"):
        message = {"role": "assistant", "content": "ok"}
        choice = chat.chat_completion.Choice(index=0, message=message, finish_reason=reason)
        fixed = {"id": "c", "created": 1, "model": "m", "object": "chat.completion"}
        ends(provider, "chat", reason, dump(chat.ChatCompletion(choices=[choice], **fixed)))
    for status, code in [(429, "rate_limit_exceeded"), (503, "server_error")]:
        refuses(provider, status, {"error": dump(ErrorObject(code=code, type=code, message="no"))})
# DeepSeek uses OpenAI's SDK, and adds one reason of its own.
busy = "insufficient_system_resource"
ends("deepseek", "chat", busy, {"choices": [{"message": {}, "finish_reason": busy}]})


def response(reason, **fields):
    fixed = {"id": "r", "created_at": 1, "model": "m", "object": "response", "output": []}
    tools = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    ends("openai", "responses", reason, dump(responses.Response(**fixed, **tools, **fields)))


for status in words(responses.ResponseStatus):
    response(status, status=status)
for reason in choices(responses.response.IncompleteDetails, "reason"):
    response(reason, status="incomplete", incomplete_details={"reason": reason})
for code in ["server_error", "rate_limit_exceeded"]:
    response(code, status="failed", error={"code": code, "message": "no"})

for reason in gemini.FinishReason:
    candidate = gemini.Candidate(finish_reason=reason)
    ends("gemini", None, reason.value, dump(gemini.GenerateContentResponse(candidates=[candidate])))
for reason in gemini.BlockedReason:
    blocked = gemini.GenerateContentResponse(prompt_feedback={"block_reason": reason})
    ends("gemini", None, reason.value, dump(blocked))
for status in choices(interactions.Interaction, "status"):
    ends("gemini", "interactions", status, dump(interactions.Interaction(status=status, steps=[])))
for status in REFUSALS:
    refuses("gemini", status, {"error": dump(gemini.GoogleRpcStatus(code=status, message="no"))})

print(json.dumps(replies))
