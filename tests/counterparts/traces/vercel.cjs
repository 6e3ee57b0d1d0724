// Has the Vercel AI SDK call three tools, and export its spans over OTLP/HTTP.
// Usage: vercel.cjs ENDPOINT. The model is scripted: it calls all the tools at once.

const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-http");
const { BatchSpanProcessor, NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");
const { generateText, tool } = require("ai");
const { MockLanguageModelV3 } = require("ai/test");
const { z } = require("zod");

const declare = (execute) => tool({ inputSchema: z.object({ sku: z.string() }), execute });
const tools = {
  lookup_item: declare(({ sku }) => ({ sku, available: true })),
  list_items: declare(({ sku }) => [{ sku }, { sku: "B-2" }]),
  describe_item: declare(({ sku }) => `${sku} is a lamp.`),
};

const call = (name) => ({ type: "tool-call", toolCallId: name, toolName: name, input: '{"sku":"A-1"}' });
const model = new MockLanguageModelV3({
  doGenerate: {
    content: Object.keys(tools).map(call),
    finishReason: { unified: "tool-calls" },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  },
});

async function main() {
  const exporter = new OTLPTraceExporter({ url: process.argv[2] });
  const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
  provider.register();
  await generateText({ model, tools, prompt: "Go.", experimental_telemetry: { isEnabled: true } });
  await provider.shutdown();
  console.log('"vercel"');
}

main();
