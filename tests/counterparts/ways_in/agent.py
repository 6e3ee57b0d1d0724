"""An agent whose adapter hides a change. Usage: agent.py WAY_IN SKU..."""

import json
import os
import sys

import requests
import shapewatch


def fetch(sku):
    return requests.get(f"{os.environ['INVENTORY_URL']}/items/{sku}", timeout=30).json()


def traced(function):
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(compression=Compression.Gzip)))
    tracer = provider.get_tracer("agent")

    def call(sku):
        with tracer.start_as_current_span("turn"), tracer.start_as_current_span("tool") as span:
            result = function(sku)
            span.set_attribute("gen_ai.operation.name", "execute_tool")
            span.set_attribute("gen_ai.tool.name", "lookup_inventory")
            span.set_attribute("gen_ai.tool.call.arguments", json.dumps({"sku": sku}))
            span.set_attribute("gen_ai.tool.call.result", json.dumps(result))
            return result

    return call


match sys.argv[1]:
    case "watch":
        fetch = shapewatch.watch("lookup_inventory")(fetch)
    case "http":
        shapewatch.watch_http()
    case "spans":
        fetch = traced(fetch)

for sku in sys.argv[2:]:
    fetch(sku).setdefault("available", False)
