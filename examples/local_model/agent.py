"""A plain tool loop on OpenAI's SDK, with one hooked tool, for `shapewatch chaos run`."""

import json
from typing import Any

import openai
import shapewatch

PARAMETERS = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
STOCK = {"name": "stock", "description": "Looks up an item's stock.", "parameters": PARAMETERS}


@shapewatch.watch("stock")
def stock(item: str) -> dict[str, int]:
    return {"left": 37}


client = openai.OpenAI()
tools: Any = [{"type": "function", "function": STOCK}]
messages: Any = [{"role": "user", "content": "How many lamps are left in stock?"}]
for _ in range(6):
    reply = client.chat.completions.create(model="local", messages=messages, tools=tools)
    turn: Any = reply.choices[0].message
    messages.append(turn)
    if not turn.tool_calls:
        print(turn.content)
        break
    for call in turn.tool_calls:
        result = json.dumps(stock(**json.loads(call.function.arguments)))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
else:
    raise SystemExit("no answer within six turns")
