# promtool test rules tests.yml
#
# An alert's exp_alerts is the whole list, so every other server and backend of a case is expected to be quiet.
rule_files: [recording.yml, alerts.yml]
evaluation_interval: 1m

tests:
  - name: a server that stays away is down, and one that restarts is not
    interval: 1m
    input_series:
      - series: 'up{job="berth", instance="gone"}'
        values: 1 1 0x10
      - series: 'up{job="berth", instance="restarted"}'
        values: 1 1 1 1 0 1x7
    alert_rule_test:
      - {alertname: BerthDown, eval_time: 3m, exp_alerts: []}
      - alertname: BerthDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth, instance: gone}
            exp_annotations:
              summary: Prometheus cannot scrape gone.
              runbook: docs/runbook.md#berthdown

  - name: so is one that is no longer discovered
    interval: 1m
    input_series:
      - series: 'up{job="berth", instance="gone"}'
        values: 1 1 stale
    alert_rule_test:
      - {alertname: BerthDown, eval_time: 1m, exp_alerts: []}
      - alertname: BerthDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth}
            exp_annotations:
              summary: Prometheus cannot scrape any Berth server.
              runbook: docs/runbook.md#berthdown

  - name: shedding pages, and refusals of other kinds do not hide it
    interval: 1m
    input_series:
      - series: 'berth_requests_total{job="berth", instance="full", backend="packed", outcome="ok"}'
        values: 0+540x30
      - series: 'berth_requests_total{job="berth", instance="full", backend="packed", outcome="overloaded"}'
        values: 0+60x30
      - series: 'berth_requests_total{job="berth", instance="full", backend="packed", outcome="tenant-quota"}'
        values: 0+60000x30
      - series: 'berth_requests_total{job="berth", instance="full", backend="none", outcome="no-route"}'
        values: 0+60000x30
      - series: 'berth_requests_total{job="berth", instance="spike", backend="packed", outcome="ok"}'
        values: 0+600x30
      - series: 'berth_requests_total{job="berth", instance="spike", backend="packed", outcome="overloaded"}'
        values: 0x13 300x17
      - series: 'berth_requests_total{job="berth", instance="idle", backend="packed", outcome="overloaded"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: BerthShedding, eval_time: 5m, exp_alerts: []}
      - alertname: BerthShedding
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth, instance: full}
            exp_annotations:
              summary: full has no room for 10% of its requests.
              runbook: docs/runbook.md#berthshedding

  - name: a tenant's faults and quotas do not page
    interval: 1m
    input_series:
      - series: 'berth_requests_total{job="berth", instance="a", backend="packed", outcome="ok"}'
        values: 0+450x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="packed", outcome="trap"}'
        values: 0+90x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="packed", outcome="cpu-limit"}'
        values: 0+60x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="packed", outcome="overloaded"}'
        values: 0+0x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="packed", outcome="tenant-quota"}'
        values: 0+6000x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="guard", outcome="ok"}'
        values: 0+600x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="guard", outcome="trap"}'
        values: 0+6x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="guard", outcome="cancelled"}'
        values: 0+600x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="guard", outcome="tenant-quota"}'
        values: 0+6000x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="striped", outcome="trap"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: BerthShedding, eval_time: 20m, exp_alerts: []}
      - {alertname: BerthFunctionsFailing, eval_time: 5m, exp_alerts: []}
      - alertname: BerthFunctionsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, job: berth, instance: a, backend: packed}
            exp_annotations:
              summary: Guests fail 25% of the requests on packed at a.
              runbook: docs/runbook.md#berthfunctionsfailing

  - name: tail latency is judged for each backend that has traffic
    interval: 1m
    input_series:
      - series: 'berth_requests_total{job="berth", instance="a", backend="packed", outcome="ok"}'
        values: 0+60000x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="packed", le="1"}'
        values: 0+60000x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="packed", le="2.5"}'
        values: 0+60000x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="packed", le="+Inf"}'
        values: 0+60000x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="guard", outcome="ok"}'
        values: 0+600x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="guard", le="1"}'
        values: 0+588x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="guard", le="2.5"}'
        values: 0+600x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="guard", le="+Inf"}'
        values: 0+600x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="striped", outcome="ok"}'
        values: 0+1x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="striped", le="1"}'
        values: 0+0x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="striped", le="2.5"}'
        values: 0+1x30
      - series: 'berth_request_duration_seconds_bucket{job="berth", instance="a", backend="striped", le="+Inf"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: BerthTailLatencyHigh, eval_time: 5m, exp_alerts: []}
      - alertname: BerthTailLatencyHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, job: berth, instance: a, backend: guard}
            exp_annotations:
              summary: The p99 latency on guard at a is 1.75s.
              runbook: docs/runbook.md#berthtaillatencyhigh

  - name: a wait to start is the server's delay, and a slow guest is not
    interval: 1m
    input_series:
      - series: 'berth_requests_total{job="berth", instance="a", backend="packed", outcome="ok"}'
        values: 0+600x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="packed", phase="queue", le="0.1"}'
        values: 0+588x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="packed", phase="queue", le="0.25"}'
        values: 0+600x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="packed", phase="queue", le="+Inf"}'
        values: 0+600x30
      - series: 'berth_requests_total{job="berth", instance="a", backend="guard", outcome="ok"}'
        values: 0+600x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="guard", phase="queue", le="0.1"}'
        values: 0+600x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="guard", phase="queue", le="0.25"}'
        values: 0+600x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="guard", phase="queue", le="+Inf"}'
        values: 0+600x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="guard", phase="run", le="0.1"}'
        values: 0+0x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="guard", phase="run", le="0.25"}'
        values: 0+600x30
      - series: 'berth_phase_duration_seconds_bucket{job="berth", instance="a", backend="guard", phase="run", le="+Inf"}'
        values: 0+600x30
    alert_rule_test:
      - {alertname: BerthQueueLatencyHigh, eval_time: 5m, exp_alerts: []}
      - alertname: BerthQueueLatencyHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a, backend: packed}
            exp_annotations:
              summary: The p99 wait to start on packed at a is 175ms.
              runbook: docs/runbook.md#berthqueuelatencyhigh

  - name: the pool runs low when one tenant holds all that it can
    interval: 1m
    input_series:
      - series: 'berth_slots_used{job="berth", instance="slots"}'
        values: 3072x30
      - series: 'berth_slots_limit{job="berth", instance="slots"}'
        values: 4096x30
      - series: 'berth_memory_bytes{job="berth", instance="slots"}'
        values: 100x30
      - series: 'berth_memory_limit_bytes{job="berth", instance="slots"}'
        values: 1000x30
      - series: 'berth_slots_used{job="berth", instance="memory"}'
        values: 2048x30
      - series: 'berth_slots_limit{job="berth", instance="memory"}'
        values: 4096x30
      - series: 'berth_memory_bytes{job="berth", instance="memory"}'
        values: 750x30
      - series: 'berth_memory_limit_bytes{job="berth", instance="memory"}'
        values: 1000x30
    alert_rule_test:
      - {alertname: BerthSlotsLow, eval_time: 5m, exp_alerts: []}
      - alertname: BerthSlotsLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: slots}
            exp_annotations:
              summary: slots uses 75% of pool.slots.
              runbook: docs/runbook.md#berthslotslow
      - {alertname: BerthMemoryLow, eval_time: 5m, exp_alerts: []}
      - alertname: BerthMemoryLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: memory}
            exp_annotations:
              summary: memory uses 75% of pool.memory_mib.
              runbook: docs/runbook.md#berthmemorylow

  - name: a retired slot is reported at once
    interval: 1m
    input_series:
      - series: 'berth_slots{job="berth", instance="a", backend="guard", state="retired"}'
        values: 0 0 2 2
      - series: 'berth_slots{job="berth", instance="a", backend="guard", state="dirty"}'
        values: 9x3
    alert_rule_test:
      - {alertname: BerthSlotsRetired, eval_time: 1m, exp_alerts: []}
      - alertname: BerthSlotsRetired
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a, backend: guard}
            exp_annotations:
              summary: a has retired 2 of its guard slots.
              runbook: docs/runbook.md#berthslotsretired

  - name: only the host's reason for not rewinding counts
    interval: 1m
    input_series:
      - series: 'berth_sandbox_resets_total{job="berth", instance="old", reason="teardown"}'
        values: 0+60x30
      - series: 'berth_sandbox_resets_total{job="berth", instance="new", reason="teardown"}'
        values: 0x30
      - series: 'berth_sandbox_resets_total{job="berth", instance="new", reason="tables"}'
        values: 0+60x30
    alert_rule_test:
      - {alertname: BerthRewindUnavailable, eval_time: 5m, exp_alerts: []}
      - alertname: BerthRewindUnavailable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: old}
            exp_annotations:
              summary: old makes a new instance for every request.
              runbook: docs/runbook.md#berthrewindunavailable

  - name: log records are dropped steadily, or were once
    interval: 1m
    input_series:
      - series: 'berth_log_records_dropped_total{job="berth", instance="steady"}'
        values: 0+120x30
      - series: 'berth_log_records_dropped_total{job="berth", instance="once"}'
        values: 0 500x29
    alert_rule_test:
      - {alertname: BerthLogRecordsDropped, eval_time: 5m, exp_alerts: []}
      - alertname: BerthLogRecordsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: steady}
            exp_annotations:
              summary: steady drops 2 log records a second.
              runbook: docs/runbook.md#berthlogrecordsdropped

  - name: a node stays cut off, or was for an election
    interval: 1m
    input_series:
      - series: 'berth_cluster_in_step{job="berth", instance="alone"}'
        values: 1 0x29
      - series: 'berth_cluster_in_step{job="berth", instance="back"}'
        values: 1 0 1x28
    alert_rule_test:
      - {alertname: BerthNodeCutOff, eval_time: 3m, exp_alerts: []}
      - alertname: BerthNodeCutOff
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: alone}
            exp_annotations:
              summary: alone is cut off from its cluster.
              runbook: docs/runbook.md#berthnodecutoff
