# The example's probe as it is during the migration: either variant passes.
name: inventory-contract
tool: lookup_inventory
schedule: "*/5 * * * *"
http:
  url: ${INVENTORY_URL}/items/PROBE-1
any_of:
  - fields: {$.sku: string, $.available: bool, $.quantity: number}
  - fields: {$.data.sku: string, $.data.available: bool, $.data.quantity: number}
