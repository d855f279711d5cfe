# Example alerts for one store whose nodes are scraped as the job "onceward". Fit the thresholds
# to your disks and traffic.
groups:
  - name: onceward
    rules:
      - alert: OncewardNoLeader
        expr: max by (job) (onceward_is_leader) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No node leads, so every call fails. Bring a majority back."}
      - alert: OncewardTwoLeaders
        # Scrapes on either side of an election can see two leaders for a moment, hence the delay.
        expr: sum by (job) (onceward_is_leader) > 1
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Two nodes lead, so there are two stores, and each grants the other's keys. Compare their ids in onceward status, and stop the new one."}
      - alert: OncewardNodeDown
        expr: up{job="onceward"} == 0 or onceward_member_up == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A node is down or cut off. One more would stop the store."}
      - alert: OncewardNotScraped
        # Where targets are discovered, a node that is gone has no series, so no other alert would fire.
        expr: absent(up{job="onceward"})
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Prometheus knows of no node. Either none is running, or it is not set to scrape them."}
      - alert: OncewardNoSpace
        expr: onceward_no_space == 1
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} has a nearly full disk, so new keys are refused."}
      - alert: OncewardPaused
        expr: max by (job) (onceward_paused) == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The store was restored or recovered, and grants no key. Mark what has run since, and then run onceward resume."}
      - alert: OncewardCallsFail
        expr: sum by (job) (rate(onceward_operations_total{outcome=~"unavailable|overloaded"}[5m])) / sum by (job) (rate(onceward_operations_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 1% of operations fail."}
      - alert: OncewardProblem
        expr: onceward_problem == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} has a problem, which onceward status names."}
      - alert: OncewardFencedCommit
        expr: increase(onceward_fenced_commits_total[10m]) > 0
        labels: {severity: ticket}
        annotations: {summary: "An effect ran and was not recorded, so it may have run twice. The log of {{ $labels.instance }} has its key."}
      - alert: OncewardKeysInDoubt
        expr: max by (job) (onceward_oldest_in_doubt_seconds) > 900
        labels: {severity: ticket}
        annotations: {summary: "A key has been in doubt for 15 minutes. See onceward list --state in_doubt."}
      - alert: OncewardDiskFilling
        expr: predict_linear(onceward_disk_free_bytes[6h], 24 * 3600) < onceward_disk_reserve_bytes
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} will refuse new keys within a day."}
      - alert: OncewardCertificateExpires
        expr: onceward_certificate_expiry_timestamp_seconds - time() < 30 * 24 * 3600
        labels: {severity: ticket}
        annotations: {summary: "The certificate of {{ $labels.instance }} expires within 30 days."}
      - alert: OncewardManyElections
        expr: increase(onceward_leader_changes_total[1h]) > 5
        labels: {severity: ticket}
        annotations: {summary: "The leader keeps changing. Look at the network and the disks, or raise --election-timeout."}
      - alert: OncewardSlowDisk
        expr: histogram_quantile(0.99, rate(onceward_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Syncs on {{ $labels.instance }} take over 100 ms."}
      - alert: OncewardMemberBehind
        expr: onceward_member_behind == 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.member }} does not keep up. Look at its log, its disk and its link to the leader."}
      - alert: OncewardClockOff
        expr: abs(onceward_member_clock_offset_seconds) > 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "The clock of {{ $labels.member }} is off."}
      - alert: OncewardClockGap
        expr: abs(onceward_clock_gap_seconds) > 60
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The wall clock of {{ $labels.instance }} is over a minute from the store's time. If it is wrong, correct it before that machine reboots."}
      - alert: OncewardSweepBehind
        expr: onceward_sweep_backlog_seconds > 600
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} is not deleting expired records."}
