rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'hookshelf_unresolved_deliveries{name="a"}', values: 0x10 2x30 }
      - { series: 'hookshelf_pending_forwards{name="a",destination="growing",kind="push"}', values: 0x10 0+20x30 }
      - { series: 'hookshelf_pending_forwards{name="a",destination="draining",kind="push"}', values: 900-10x40 }
      - { series: 'hookshelf_pending_forwards{name="a",destination="laptop",kind="pull"}', values: 0+20x40 }
      - { series: hookshelf_damaged_rows, values: 0x10 3x30 }
      - { series: hookshelf_forwarders, values: 1x10 0x30 }
      - { series: 'hookshelf_requests_total{outcome="unavailable"}', values: 0x10 0+1x30 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="HookshelfDeadLetters"}', value: 1 }
          - { labels: '{alertname="HookshelfBacklogGrowing"}', value: 1 }
          - { labels: '{alertname="HookshelfNoForwarder"}', value: 1 }
          - { labels: '{alertname="HookshelfCannotStore"}', value: 1 }
          - { labels: '{alertname="HookshelfUnreadableData"}', value: 1 }
