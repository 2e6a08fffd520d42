# Prometheus alert rules. Each job is one federation. The thresholds are starting points.
groups:
  - name: heddle-workers
    rules:
      - alert: HeddleDown
        expr: group by (job) (last_over_time(heddle_role[1d])) unless group by (job) (heddle_role)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No worker of {{ $labels.job }} answers."
          description: Nothing is decided, and inputs wait in the log. Start a worker.

      - alert: HeddleNoLeader
        expr: max by (job) (heddle_role{role="leader"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No worker of {{ $labels.job }} leads."
          description: Workers are running but none can commit. Read their logs and check NATS.

      - alert: HeddleStalled
        expr: (changes(heddle_log_sequence[2m]) == 0) and on (job, instance) (heddle_role{role="leader"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The leader {{ $labels.instance }} commits nothing."
          description: Even an idle leader commits every second. JetStream may have lost its quorum, or the worker its connection.

      - alert: HeddleStreamFull
        expr: max by (job) (heddle_stream_full) == 1
        labels: {severity: critical}
        annotations:
          summary: "JetStream refuses writes for lack of room."
          description: New input is refused. Free disk, raise the stream's limit, or shorten the config's history.

      - alert: HeddleNoStandby
        expr: sum by (job) (heddle_role{role="standby"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has no standby."
          description: If the leader dies, decisions stop until it restarts. Start a second worker.

      - alert: HeddleLeaderFlapping
        expr: sum by (job) (increase(heddle_takeovers_total[15m])) > 4
        labels: {severity: warning}
        annotations:
          summary: "The lead of {{ $labels.job }} keeps changing hands."
          description: Commits take too long, or workers are paused. Check their CPU and the disks under JetStream.

      - alert: HeddleFallingBehind
        expr: heddle_lag_inputs > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value }} inputs behind."
          description: Input arrives faster than this worker handles it.

      - alert: HeddleSlowCommits
        expr: histogram_quantile(0.99, sum by (job, le) (rate(heddle_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits take {{ $value | humanizeDuration }} at the 99th percentile."
          description: A standby takes over after two seconds without a commit. Check the disks and network of NATS.

      - alert: HeddleSnapshotsFailing
        expr: increase(heddle_snapshots_total{result=~"failed|corrupt"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} had a {{ $labels.result }} snapshot."
          description: Without good snapshots the streams are not trimmed and a start takes longer. Read the worker's log.

  - name: heddle-federation
    rules:
      - alert: HeddleNoActiveSubcluster
        expr: group by (job) (heddle_subcluster_state) unless group by (job) (heddle_subcluster_state{state="active"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no active subcluster."
          description: Every new application is held. Check heartbeats and marks with heddle status.

      - alert: HeddleSubclusterInactive
        expr: max by (job, subcluster) (heddle_subcluster_state{state="inactive"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Subcluster {{ $labels.subcluster }} is silent."
          description: Restore its heartbeats, or retire it with heddle remove.

      - alert: HeddleStaleView
        expr: max by (job) (heddle_stale_view) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has no fresh view of its subclusters."
          description: New work waits. The leader keeps losing its connection or dropping heartbeats.

      - alert: HeddleLongWait
        expr: max by (job, queue) (heddle_queue_oldest_wait_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work in queue {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."
          description: heddle apps lists it, and heddle explain says what it lacks.

      - alert: HeddleInputsRefused
        expr: sum by (job, reason) (rate(heddle_refused_inputs_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Inputs keep being refused as {{ $labels.reason }}."
          description: The input.refused events name the sender and the cause.

      - alert: HeddleBadHeartbeats
        expr: sum by (job) (rate(heddle_bad_heartbeats_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Heartbeats keep being refused."
          description: Their nodes do not count. heddle status names the subject and the cause.
