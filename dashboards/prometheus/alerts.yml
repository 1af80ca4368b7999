# Each alert has an entry in docs/runbook.md.
#
# Page on `critical`: the server is failing its tenants. A `warning` can wait for working hours.
# One tenant's own code can raise an `info`, so those belong in a chat channel at most.
groups:
  - name: berth-alerts
    rules:
      - alert: BerthDown
        expr: up{job="berth"} == 0 or absent(up{job="berth"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape {{ or $labels.instance "any Berth server" }}.
          runbook: docs/runbook.md#berthdown

      - alert: BerthShedding
        expr: |
          instance:berth_shed_requests:ratio_rate5m > 0.01
          and sum by (job, instance) (instance_backend:berth_owed_requests:rate5m) >= 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no room for {{ $value | humanizePercentage }} of its requests."
          runbook: docs/runbook.md#berthshedding

      # Below three quarters, which is the most that one tenant can hold.
      - alert: BerthSlotsLow
        expr: instance:berth_slots_used:ratio_avg5m > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of pool.slots."
          runbook: docs/runbook.md#berthslotslow

      - alert: BerthMemoryLow
        expr: instance:berth_memory_bytes:ratio_avg5m > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of pool.memory_mib."
          runbook: docs/runbook.md#berthmemorylow

      - alert: BerthQueueLatencyHigh
        expr: |
          instance_backend:berth_queue_duration_seconds:p99_5m > 0.1
          and instance_backend:berth_owed_requests:rate5m >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p99 wait to start on {{ $labels.backend }} at {{ $labels.instance }} is {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#berthqueuelatencyhigh

      - alert: BerthSlotsRetired
        expr: sum without (state) (berth_slots{state="retired"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has retired {{ $value }} of its {{ $labels.backend }} slots."
          runbook: docs/runbook.md#berthslotsretired

      - alert: BerthRewindUnavailable
        expr: sum by (job, instance) (rate(berth_sandbox_resets_total{reason="teardown"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} makes a new instance for every request."
          runbook: docs/runbook.md#berthrewindunavailable

      - alert: BerthLogRecordsDropped
        expr: rate(berth_log_records_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops {{ $value | humanize }} log records a second."
          runbook: docs/runbook.md#berthlogrecordsdropped

      - alert: BerthNodeCutOff
        expr: berth_cluster_in_step == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is cut off from its cluster."
          runbook: docs/runbook.md#berthnodecutoff

      - alert: BerthTailLatencyHigh
        expr: |
          instance_backend:berth_request_duration_seconds:p99_5m > 1
          and instance_backend:berth_owed_requests:rate5m >= 1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: The p99 latency on {{ $labels.backend }} at {{ $labels.instance }} is {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#berthtaillatencyhigh

      - alert: BerthFunctionsFailing
        expr: |
          instance_backend:berth_failed_requests:ratio_rate5m > 0.05
          and instance_backend:berth_owed_requests:rate5m >= 1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Guests fail {{ $value | humanizePercentage }} of the requests on {{ $labels.backend }} at {{ $labels.instance }}.
          runbook: docs/runbook.md#berthfunctionsfailing
