// An agent whose adapter hides a change. Usage: agent.mjs WAY_IN SKU...

import { watch, watchFetch } from "shapewatch";

const [wayIn, ...skus] = process.argv.slice(2);
let lookup = async (sku) => (await fetch(`${process.env.INVENTORY_URL}/items/${sku}`)).json();

if (wayIn === "watch") lookup = watch("lookup_inventory", lookup);
else globalThis.fetch = watchFetch(fetch);

for (const sku of skus) (await lookup(sku)).available ??= false;
