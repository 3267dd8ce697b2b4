# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: nivis
    rules:
      - alert: NivisDown
        expr: up{job="nivis"} == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer scrapes" }
      - alert: NivisNotReady
        expr: nivis_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot issue" }
      - alert: NivisRequestsFailing
        expr: >-
          sum without (protocol) (rate(nivis_errors_total{code!~"invalid_input|not_found|unauthenticated|forbidden|closed"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} refuses requests with {{ $labels.code }}" }
      - alert: NivisStoreFailing
        expr: sum without (operation) (rate(nivis_store_errors_total[1m])) > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot use the store" }
      - alert: NivisStoreSlow
        expr: >-
          histogram_quantile(0.9, sum without (operation) (rate(nivis_store_call_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Store calls from {{ $labels.instance }} take over 250 ms" }
      - alert: NivisCoasting
        expr: nivis_lag_seconds > 10
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.generator }} lags by {{ $value | humanizeDuration }}, and stops at max_lag"
      - alert: NivisStoreWentBackwards
        expr: nivis_store_lost_writes > 0 or nivis_fallen_counters > 0 or increase(nivis_worker_alarms_total[15m]) > 0
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} found a counter or a worker's record changed under it" }
      - alert: NivisLossMended
        # A node that has just started may have mended a loss before its first scrape.
        expr: >-
          increase(nivis_losses_mended_total[15m]) > 0
          or (nivis_losses_mended_total > 0 and ignoring (end) nivis_uptime_seconds < 900)
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.end }} lost writes, and {{ $labels.instance }} has mended it" }
      - alert: NivisClockStepped
        expr: >-
          increase(nivis_clock_steps_back_total[15m]) > 0 or increase(nivis_clock_jumps_forward_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "The clock of {{ $labels.instance }} has stepped" }
      - alert: NivisIdsAheadOfClock
        expr: nivis_lead_seconds > 60
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.generator }} runs {{ $value | humanizeDuration }} ahead of the clock" }
      - alert: NivisFewFreeWorkers
        expr: nivis_free_workers < 2
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.generator }} has {{ $value }} free worker ids" }
      - alert: NivisPeriodFilling
        expr: nivis_period_used_ratio > 0.8
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.generator }} has used {{ $value | humanizePercentage }} of its period" }
      - alert: NivisLayoutEnding
        expr: min without (instance, pod) (nivis_layout_left_seconds) < 365 * 86400
        labels: { severity: warning }
        annotations: { summary: "The layout of {{ $labels.generator }} ends in {{ $value | humanizeDuration }}" }
      - alert: NivisKeysNearCap
        expr: nivis_auto_created / nivis_max_auto_created >= 0.8
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} counts {{ $value | humanizePercentage }} of max_auto_created in use" }
      - alert: NivisConnectionsNearCap
        expr: nivis_connections / nivis_max_connections > 0.8
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its connections" }
      - alert: NivisReloadFailing
        expr: nivis_reload_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} refused a change to its configuration, tokens or certificate" }
