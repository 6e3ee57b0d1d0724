# Which calls get which fault. The first scenario that matches and fires wins.
version: 1
# presets: [standard, standard-mcp]
scenarios:
  - name: rate-limit
    summary: The model's provider refuses one call in three
    target: llm_chat
    fault: {kind: http_error, status_code: 429, retry_after: 1}
    schedule: {mode: periodic, every: 3, length: 1}
  - name: envelope
    summary: A tool wraps its response in "data", and still answers 200
    target: tool
    fault: {kind: envelope}
    schedule: {mode: periodic, every: 2, length: 1}   # or {mode: random, probability: 0.5}
