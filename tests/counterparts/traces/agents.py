"""Has a real agent framework call three tools, and export its spans over OTLP/HTTP.

Usage: agents.py FRAMEWORK[-latest] ENDPOINT. The model is scripted: it calls all the tools at once.
`-latest` opts in to the newest GenAI conventions.
"""

import asyncio
import json
import os
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def lookup_item(sku: str) -> dict:
    """Looks an item up."""
    return {"sku": sku, "available": True}


def list_items(sku: str) -> list:
    """Lists the items that are like one."""
    return [{"sku": sku}, {"sku": "B-2"}]


def describe_item(sku: str) -> str:
    """Describes an item."""
    return f"{sku} is a lamp."


TOOLS = [lookup_item, list_items, describe_item]
ARGUMENTS = {"sku": "A-1"}


def langchain():
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    calls = [{"name": it.__name__, "args": ARGUMENTS, "id": it.__name__} for it in TOOLS]
    model = Scripted(messages=iter([AIMessage("", tool_calls=calls), AIMessage("Done.")]))
    create_agent(model, TOOLS).invoke({"messages": ["Go."]})


def openinference():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    langchain()


def openllmetry():
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    LangchainInstrumentor().instrument()
    langchain()


def strands():
    from strands import Agent, tool
    from strands.models import Model

    class Scripted(Model):
        get_config = update_config = structured_output = dict

        async def stream(self, messages, *_, **__):
            yield {"messageStart": {"role": "assistant"}}
            for function in TOOLS if len(messages) == 1 else []:
                use = {"name": function.__name__, "toolUseId": function.__name__}
                yield {"contentBlockStart": {"start": {"toolUse": use}}}
                yield {
                    "contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(ARGUMENTS)}}}
                }
                yield {"contentBlockStop": {}}
            yield {"messageStop": {"stopReason": "tool_use" if len(messages) == 1 else "end_turn"}}

    Agent(Scripted(), tools=[tool(it) for it in TOOLS], callback_handler=None)("Go.")


def adk():
    from google.adk.agents import Agent
    from google.adk.models import BaseLlm, LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai.types import Content, Part

    class Scripted(BaseLlm):
        async def generate_content_async(self, request, stream=False):
            calls = [Part.from_function_call(name=it.__name__, args=ARGUMENTS) for it in TOOLS]
            parts = calls if len(request.contents) == 1 else [Part(text="Done.")]
            yield LlmResponse(content=Content(role="model", parts=parts))

    agent = Agent(name="shop", model=Scripted(model="scripted"), tools=TOOLS)
    asyncio.run(InMemoryRunner(agent).run_debug("Go.", quiet=True))


framework, _, is_latest = sys.argv[1].partition("-")
if is_latest:
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
else:
    os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "1"
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(sys.argv[2])))
trace.set_tracer_provider(provider)
globals()[framework]()
provider.shutdown()
print(json.dumps(framework))
