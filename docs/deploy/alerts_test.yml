# Run it with: promtool test rules alerts_test.yml
# Each series is healthy for two hours, and then goes wrong.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="onceward"}', values: 1x120 0x240}
      - {series: 'onceward_is_leader{job="onceward"}', values: 1x120 0x240}
      - {series: 'onceward_is_leader{job="split",instance="n1"}', values: 1x360}
      - {series: 'onceward_is_leader{job="split",instance="n2"}', values: 0x120 1x240}
      - {series: onceward_problem, values: 0x120 1x240}
      - {series: 'onceward_member_up{member="n2"}', values: 1x120 0x240}
      - {series: 'onceward_member_behind{member="n3"}', values: 0x120 1x240}
      - {series: 'onceward_member_clock_offset_seconds{member="n3"}', values: 0.1x120 -2x240}
      - {series: onceward_paused, values: 0x120 1x240}
      - {series: 'onceward_clock_gap_seconds{instance="n1"}', values: 59x120 61x240}
      - {series: 'onceward_clock_gap_seconds{instance="n2"}', values: -59x120 -61x240}
      - {series: onceward_no_space, values: 0x120 1x240}
      - {series: 'onceward_operations_total{outcome="claimed"}', values: 0+1000x360}
      - {series: 'onceward_operations_total{outcome="overloaded"}', values: 0+1x120 120+50x240}
      - {series: onceward_fenced_commits_total, values: 0x120 1+1x240}
      - {series: onceward_oldest_in_doubt_seconds, values: 0x120 0+60x240}
      - {series: onceward_disk_reserve_bytes, values: 1e9x360}
      - {series: onceward_disk_free_bytes, values: 50e9x120 50e9-1e8x240}
      - {series: onceward_certificate_expiry_timestamp_seconds, values: 2600000x360}
      - {series: onceward_leader_changes_total, values: 0x60 1x60 1+1x240}
      - {series: 'onceward_sync_duration_seconds_bucket{le="0.01"}', values: 0+100x120 12000x240}
      - {series: 'onceward_sync_duration_seconds_bucket{le="1"}', values: 0+100x360}
      - {series: 'onceward_sync_duration_seconds_bucket{le="+Inf"}', values: 0+100x360}
      - {series: onceward_sweep_backlog_seconds, values: 2x120 2+60x240}
    promql_expr_test:
      - {eval_time: 2h, expr: ALERTS, exp_samples: []}
      - eval_time: 6h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="OncewardNoLeader"}', value: 1}
          - {labels: '{alertname="OncewardTwoLeaders"}', value: 1}
          - {labels: '{alertname="OncewardProblem"}', value: 1}
          - {labels: '{alertname="OncewardPaused"}', value: 1}
          - {labels: '{alertname="OncewardClockGap"}', value: 2}
          - {labels: '{alertname="OncewardNodeDown"}', value: 2}
          - {labels: '{alertname="OncewardNoSpace"}', value: 1}
          - {labels: '{alertname="OncewardCallsFail"}', value: 1}
          - {labels: '{alertname="OncewardFencedCommit"}', value: 1}
          - {labels: '{alertname="OncewardKeysInDoubt"}', value: 1}
          - {labels: '{alertname="OncewardDiskFilling"}', value: 1}
          - {labels: '{alertname="OncewardCertificateExpires"}', value: 1}
          - {labels: '{alertname="OncewardManyElections"}', value: 1}
          - {labels: '{alertname="OncewardSlowDisk"}', value: 1}
          - {labels: '{alertname="OncewardMemberBehind"}', value: 1}
          - {labels: '{alertname="OncewardClockOff"}', value: 1}
          - {labels: '{alertname="OncewardSweepBehind"}', value: 1}

  # An election briefly shows two leaders and a problem, and must raise no alert. Nor must a
  # step of the clock that is soon corrected.
  - interval: 1m
    input_series:
      - {series: 'onceward_is_leader{job="onceward",instance="n1"}', values: 1 1 1 0 0 0 0 0}
      - {series: 'onceward_is_leader{job="onceward",instance="n2"}', values: 0 0 1 1 1 1 1 1}
      - {series: 'up{job="onceward"}', values: 1x7}
      - {series: onceward_clock_gap_seconds, values: 0 172800x3 0 0 0}
      - {series: onceward_problem, values: 0 0 1 1 0 0 0 0}
    promql_expr_test:
      - {eval_time: 7m, expr: 'count_over_time(ALERTS{alertstate="firing"}[7m])', exp_samples: []}

  # All the nodes vanish from service discovery.
  - interval: 1m
    input_series:
      - {series: 'up{job="onceward"}', values: 1 1 stale}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="OncewardNotScraped"}', value: 1}]
