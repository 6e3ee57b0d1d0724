scenarios:
  - name: rate-limit
    target: llm_chat
    fault: {kind: http_error, status_code: 429}
    schedule: {mode: periodic, every: 2, length: 1}
  - name: thousands
    target: in_process
    fault: {kind: scale, path: $.left, factor: 1000}
