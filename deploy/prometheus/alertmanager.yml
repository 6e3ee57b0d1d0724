route:
  receiver: on-call
  group_by: [alertname]
  group_wait: 10s

receivers:
  # Add your pager, chat or mail here. Until then alerts show only on Alertmanager's page.
  - name: on-call
