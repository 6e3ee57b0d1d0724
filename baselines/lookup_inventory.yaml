tool: lookup_inventory
fields:
  $: object
  $.available: bool
  $.quantity: number
  $.sku: string
  $.updated_at: string
  $.warehouse: string | null
