// For tsc, which fails if `watch` loses a type or if an expected error below goes away.

import { watch, watchFetch } from "shapewatch";

const lookup = watch("stock", async (sku: string) => ({ sku, available: true }), {
  require: { available: "boolean", tags: ["string | null"] },
});
const first = watch("first", <T>(items: T[]) => items[0]);

export const available: boolean = (await lookup("A-104")).available;
export const number: number | undefined = first([1]);
globalThis.fetch = watchFetch(fetch, { tool: ({ url }) => url.hostname });

// @ts-expect-error The argument is a string.
void lookup(104);
// @ts-expect-error There is no such type.
watch("stock", lookup, { require: { available: "bool" } });
