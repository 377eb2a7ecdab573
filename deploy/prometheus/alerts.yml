groups:
  - name: hookshelf
    rules:
      - alert: HookshelfDeadLetters
        expr: hookshelf_unresolved_deliveries > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} deliveries to {{ $labels.name }} failed or died. Mend the app, then replay them."

      - alert: HookshelfBacklogGrowing
        expr: hookshelf_pending_forwards{kind="push"} > 100 and deriv(hookshelf_pending_forwards[10m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The backlog of {{ $labels.name }} for {{ $labels.destination }} keeps growing."

      - alert: HookshelfNoForwarder
        expr: hookshelf_forwarders == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No forwarder is alive, so nothing reaches the apps.

      - alert: HookshelfCannotStore
        expr: increase(hookshelf_requests_total{outcome="unavailable"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: Senders are getting 503. Check the disk and the receiver's log.

      - alert: HookshelfUnreadableData
        expr: hookshelf_damaged_rows > 0 or hookshelf_endpoints_set_aside > 0
        labels: { severity: critical }
        annotations:
          summary: The database has damaged rows or unreadable settings. The receiver's log says which.
