rule_files: [alerts.yml]
tests:
  # Two receivers report the same trouble, and a third is down. Each alert fires once.
  - interval: 1m
    input_series:
      - { series: 'hookshelf_unresolved_deliveries{instance="1",name="a"}', values: 0x10 2x30 }
      - { series: 'hookshelf_unresolved_deliveries{instance="2",name="a"}', values: 0x10 2x30 }
      - { series: 'hookshelf_refused_deliveries{instance="1",name="a"}', values: 5x10 5+1x30 }
      - { series: 'hookshelf_refused_deliveries{instance="2",name="a"}', values: 5x10 5+1x30 }
      - { series: 'hookshelf_refused_deliveries{instance="1",name="long ago"}', values: 7x40 }
      - { series: 'hookshelf_refused_deliveries{instance="2",name="long ago"}', values: 7x40 }
      - { series: 'hookshelf_pending_forwards{instance="1",name="a",destination="growing",kind="push"}', values: 0x10 0+20x30 }
      - { series: 'hookshelf_pending_forwards{instance="2",name="a",destination="growing",kind="push"}', values: 0x10 0+20x30 }
      - { series: 'hookshelf_pending_forwards{instance="1",name="a",destination="draining",kind="push"}', values: 900-10x40 }
      - { series: 'hookshelf_pending_forwards{instance="2",name="a",destination="draining",kind="push"}', values: 900-10x40 }
      - { series: 'hookshelf_pending_forwards{instance="1",name="a",destination="laptop",kind="pull"}', values: 0+20x40 }
      - { series: 'hookshelf_pending_forwards{instance="2",name="a",destination="laptop",kind="pull"}', values: 0+20x40 }
      - { series: 'hookshelf_destination_down{instance="1",name="a",destination="app",kind="push"}', values: 0x10 1x30 }
      - { series: 'hookshelf_destination_down{instance="2",name="a",destination="app",kind="push"}', values: 0x10 1x30 }
      - { series: 'hookshelf_destination_down{instance="1",name="a",destination="laptop",kind="pull"}', values: 1x40 }
      - { series: 'hookshelf_destination_down{instance="2",name="a",destination="laptop",kind="pull"}', values: 1x40 }
      - { series: 'hookshelf_damaged_rows{instance="1"}', values: 0x10 3x30 }
      - { series: 'hookshelf_damaged_rows{instance="2"}', values: 0x10 3x30 }
      - { series: 'hookshelf_endpoints_set_aside{instance="1"}', values: 0x40 }
      - { series: 'hookshelf_endpoints_set_aside{instance="2"}', values: 0x40 }
      - { series: 'hookshelf_forwarders{instance="1"}', values: 1x10 0x30 }
      - { series: 'hookshelf_forwarders{instance="2"}', values: 1x10 0x30 }
      - { series: 'hookshelf_requests_total{instance="1",outcome="unavailable"}', values: 0x10 0+1x30 }
      - { series: 'hookshelf_requests_total{instance="2",outcome="unavailable"}', values: 0x10 0+1x30 }
      - { series: 'hookshelf_spooled_requests{instance="1"}', values: 0x10 5x30 }
      - { series: 'hookshelf_ingest_duration_seconds_count{instance="1"}', values: 1x40 }
      - { series: 'up{job="hookshelf",instance="3"}', values: 1x10 0x30 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="HookshelfReceiverDown"}', value: 1 }
          - { labels: '{alertname="HookshelfCannotStore"}', value: 1 }
          - { labels: '{alertname="HookshelfSpooling"}', value: 1 }
          - { labels: '{alertname="HookshelfRefusingRequests"}', value: 1 }
          - { labels: '{alertname="HookshelfNoForwarder"}', value: 1 }
          - { labels: '{alertname="HookshelfDestinationDown"}', value: 1 }
          - { labels: '{alertname="HookshelfBacklogGrowing"}', value: 1 }
          - { labels: '{alertname="HookshelfDeadLetters"}', value: 1 }
          - { labels: '{alertname="HookshelfUnreadableData"}', value: 1 }

  - interval: 1m
    input_series:
      - { series: hookshelf_ingest_duration_seconds_count, values: 1x10 stale }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - { labels: '{alertname="HookshelfNoReceiver"}', value: 1 }
