# What answers the calls that get through the faults.
llm:
  enabled: true
  mode: mock                # or proxy, with the lines below
  # upstream_url: https://api.openai.com
  # auth: {type: bearer, env: OPENAI_API_KEY}
mcp:
  enabled: false
  # upstream_url: http://127.0.0.1:8000/mcp
# rest:
#   upstream_url: https://api.example.com
serve:
  port: 5005
history:
  enabled: true
