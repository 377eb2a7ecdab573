# Scrape each receiver, not a load balancer, under the job name "hookshelf". Every receiver reports the
# database's figures, so the rules take the greatest and fire once.
groups:
  - name: hookshelf
    rules:
      - alert: HookshelfReceiverDown
        expr: up{job="hookshelf"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The receiver {{ $labels.instance }} is down, or cannot reach its database."

      - alert: HookshelfNoReceiver
        expr: absent(hookshelf_ingest_duration_seconds_count)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No receiver responds, so webhooks are being refused.

      - alert: HookshelfCannotStore
        expr: sum by (job) (increase(hookshelf_requests_total{outcome="unavailable"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Senders are getting 503. Check the database, its disk and the receiver's log.

      - alert: HookshelfSpooling
        expr: hookshelf_spooled_requests > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} requests wait in the spool of {{ $labels.instance }}. Check the database."

      - alert: HookshelfRefusingRequests
        expr: max by (job, endpoint, name) (hookshelf_refused_deliveries - min_over_time(hookshelf_refused_deliveries[1h])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} refused {{ $value }} requests in the last hour. Check its secret, then recover them."

      - alert: HookshelfNoForwarder
        expr: max by (job) (hookshelf_forwarders) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No forwarder is alive, so nothing reaches the apps.

      - alert: HookshelfDestinationDown
        expr: max by (job, endpoint, name, destination, kind) (hookshelf_destination_down{kind="push"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The destination {{ $labels.destination }} of {{ $labels.name }} is down. Its deliveries wait."

      - alert: HookshelfBacklogGrowing
        expr: >
          max by (job, endpoint, name, destination, kind)
          (hookshelf_pending_forwards{kind="push"} > 100 and deriv(hookshelf_pending_forwards[10m]) > 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The backlog of {{ $labels.name }} for {{ $labels.destination }} keeps growing."

      - alert: HookshelfDeadLetters
        expr: max by (job, endpoint, name) (hookshelf_unresolved_deliveries) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} deliveries to {{ $labels.name }} failed or died. Fix the app, then replay them."

      - alert: HookshelfUnreadableData
        expr: max by (job) (hookshelf_damaged_rows + hookshelf_endpoints_set_aside) > 0
        labels: { severity: critical }
        annotations:
          summary: The database has damaged rows or unreadable settings. The receiver's log says which.
