# The series that the alerts are built on, for each server.
groups:
  - name: berth-recording
    rules:
      # The requests that the server owed an answer from a function. The rest are left out, so that a
      # scanner or a tenant over its quota can neither raise a ratio nor water it down.
      - record: instance_backend:berth_owed_requests:rate5m
        expr: |
          sum by (job, instance, backend) (
            rate(berth_requests_total{backend!="none", outcome!~"bad-request|body-too-large|suspended|tenant-quota"}[5m])
          )

      # `overloaded` is the only outcome that is the server's own doing.
      - record: instance:berth_shed_requests:ratio_rate5m
        expr: |
          sum by (job, instance) (rate(berth_requests_total{outcome="overloaded"}[5m]))
          / (sum by (job, instance) (instance_backend:berth_owed_requests:rate5m) > 0)

      - record: instance_backend:berth_failed_requests:ratio_rate5m
        expr: |
          sum by (job, instance, backend) (
            rate(berth_requests_total{outcome=~"trap|memory-limit|no-response|bad-response|cpu-limit|wall-limit|call-depth"}[5m])
          )
          / (instance_backend:berth_owed_requests:rate5m > 0)

      # An idle backend's quantile is NaN, which the comparison drops.
      - record: instance_backend:berth_request_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (job, instance, backend, le) (
            rate(berth_request_duration_seconds_bucket{backend!="none"}[5m])
          )) >= 0

      - record: instance_backend:berth_queue_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (job, instance, backend, le) (
            rate(berth_phase_duration_seconds_bucket{phase="queue"}[5m])
          )) >= 0

      - record: instance:berth_slots_used:ratio_avg5m
        expr: avg_over_time(berth_slots_used[5m]) / berth_slots_limit

      - record: instance:berth_memory_bytes:ratio_avg5m
        expr: avg_over_time(berth_memory_bytes[5m]) / berth_memory_limit_bytes
