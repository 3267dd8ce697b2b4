# Each alert fires for the troubled node, and none for the healthy one.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 15s
    input_series:
      - { series: 'up{job="nivis",instance="bad"}', values: 0+0x80 }
      - { series: 'up{job="nivis",instance="good"}', values: 1+0x80 }
      - { series: 'nivis_ready{instance="bad"}', values: 0+0x80 }
      - { series: 'nivis_ready{instance="good"}', values: 1+0x80 }
      - { series: 'nivis_errors_total{instance="bad",protocol="http",code="unavailable"}', values: 0+1x80 }
      - { series: 'nivis_errors_total{instance="good",protocol="http",code="not_found"}', values: 0+9x80 }
      - { series: 'nivis_store_errors_total{instance="bad",operation="swap"}', values: 0+1x80 }
      - { series: 'nivis_store_errors_total{instance="good",operation="swap"}', values: 0+0x77 1 1 1 }
      - { series: 'nivis_store_call_duration_seconds_bucket{instance="bad",le="0.25"}', values: 0+0x80 }
      - { series: 'nivis_store_call_duration_seconds_bucket{instance="bad",le="1"}', values: 0+1x80 }
      - { series: 'nivis_store_call_duration_seconds_bucket{instance="bad",le="+Inf"}', values: 0+1x80 }
      - { series: 'nivis_store_call_duration_seconds_bucket{instance="good",le="0.25"}', values: 0+1x80 }
      - { series: 'nivis_store_call_duration_seconds_bucket{instance="good",le="+Inf"}', values: 0+1x80 }
      - { series: 'nivis_lag_seconds{instance="bad"}', values: 0+15x80 }
      - { series: 'nivis_lag_seconds{instance="good"}', values: 0+0x80 }
      - { series: 'nivis_worker_alarms_total{instance="bad"}', values: 0+0x70 1+0x9 }
      - { series: 'nivis_worker_alarms_total{instance="good"}', values: 3+0x80 }
      - { series: 'nivis_losses_mended_total{instance="bad",end="store"}', values: 0+0x70 1+0x9 }
      - { series: 'nivis_losses_mended_total{instance="bad",end="witness"}', values: 1+0x80 }
      - { series: 'nivis_losses_mended_total{instance="good",end="store"}', values: 1+0x80 }
      - { series: 'nivis_uptime_seconds{instance="bad"}', values: 0+1x80 }
      - { series: 'nivis_uptime_seconds{instance="good"}', values: 0+15x80 }
      - { series: 'nivis_clock_jumps_forward_total{instance="bad"}', values: 0+0x70 1+0x9 }
      - { series: 'nivis_clock_steps_back_total{instance="good"}', values: 0+0x80 }
      - { series: 'nivis_lead_seconds{instance="bad"}', values: 28800+0x80 }
      - { series: 'nivis_lead_seconds{instance="good"}', values: 1+0x80 }
      - { series: 'nivis_free_workers{instance="bad"}', values: 1+0x80 }
      - { series: 'nivis_free_workers{instance="good"}', values: 1021+0x80 }
      - { series: 'nivis_period_used_ratio{instance="bad"}', values: 0.9+0x80 }
      - { series: 'nivis_period_used_ratio{instance="good"}', values: 0.5+0x80 }
      - { series: 'nivis_layout_left_seconds{instance="bad",generator="old"}', values: 2592000+0x80 }
      - { series: 'nivis_layout_left_seconds{instance="good",generator="new"}', values: 1000000000+0x80 }
      - { series: 'nivis_auto_created{instance="bad"}', values: 8000+0x80 }
      - { series: 'nivis_auto_created{instance="good"}', values: 7999+0x80 }
      - { series: 'nivis_max_auto_created{instance="bad"}', values: 10000+0x80 }
      - { series: 'nivis_max_auto_created{instance="good"}', values: 10000+0x80 }
      - { series: 'nivis_connections{instance="bad"}', values: 90+0x80 }
      - { series: 'nivis_connections{instance="good"}', values: 10+0x80 }
      - { series: 'nivis_max_connections{instance="bad"}', values: 100+0x80 }
      - { series: 'nivis_max_connections{instance="good"}', values: 100+0x80 }
      - { series: 'nivis_reload_failing{instance="bad"}', values: 1+0x80 }
      - { series: 'nivis_reload_failing{instance="good"}', values: 0+0x80 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: "{}", value: 17 }]
      - expr: ALERTS{alertstate="firing",instance!="bad",generator!="old"}
        eval_time: 20m
        exp_samples: []
