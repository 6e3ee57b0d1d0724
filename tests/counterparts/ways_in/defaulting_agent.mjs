// An agent that takes a missing `available` for false. Usage: defaulting_agent.mjs [strict]

import { watch } from "shapewatch";

const item = { sku: "A-104", available: true, updated_at: "2026-07-20T03:12:07Z" };
const options = process.argv[2] === "strict" ? { require: { available: "boolean" } } : {};
const lookup = watch("lookup_inventory", async (sku) => ({ ...item, sku }), options);

console.log((await lookup("A-104")).available ? "in stock" : "sold out");
