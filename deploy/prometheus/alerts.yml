# Each pair of `job` and `namespace` is one deployment, whose replicas are summed.
groups:
  - name: oodgate-drift
    rules:
      # The short window notices fast. The long one gathers enough images where there are few.
      - record: decision:oodgate_decisions:increase
        expr: sum by (job, namespace, decision) (increase(oodgate_decisions_total[15m]))
        labels: {window: 15m}
      - record: decision:oodgate_decisions:increase
        expr: sum by (job, namespace, decision) (increase(oodgate_decisions_total[6h]))
        labels: {window: 6h}
      - record: job:oodgate_decisions:increase
        expr: sum without (decision) (decision:oodgate_decisions:increase)
      - record: job:oodgate_rejects:ratio
        # Without a single reject, its series may not exist.
        expr: |
          (
            sum without (decision) (decision:oodgate_decisions:increase{decision="reject"})
            or 0 * job:oodgate_decisions:increase
          ) / (job:oodgate_decisions:increase > 0)
      - record: job:oodgate_baseline_reject:ratio
        expr: max by (job, namespace) (oodgate_baseline_reject_ratio)

      - alert: OodgateRejectRateDrift
        # Five points for the error of the baseline itself, and three standard errors for chance.
        expr: |
          job:oodgate_rejects:ratio
          and
            abs(job:oodgate_rejects:ratio - ignoring (window) group_left job:oodgate_baseline_reject:ratio)
            > 0.05 + 3 * sqrt(
              job:oodgate_baseline_reject:ratio * (1 - job:oodgate_baseline_reject:ratio)
              / ignoring (window) group_right () (job:oodgate_decisions:increase >= 200)
            )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of images were rejected in {{ $labels.window }}, far from the baseline."
          description: The images have changed. Fit again with the new ones, or set OODGATE_BASELINE_REJECT_RATE if this rate is expected.

  - name: oodgate-service
    rules:
      - record: status:oodgate_image_requests:rate5m
        expr: sum by (job, namespace, status) (rate(oodgate_requests_total{route=~".*/(classify|classify/batch|infer)"}[5m]))
      - record: status:oodgate_image_requests:ratio
        expr: |
          status:oodgate_image_requests:rate5m
          / ignoring (status) group_left sum without (status) (status:oodgate_image_requests:rate5m)

      - alert: OodgateDown
        # Discovery drops a stopped replica, so `up == 0` would miss it.
        expr: absent(oodgate_gate_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is serving a gate.

      - alert: OodgateFailing
        expr: status:oodgate_image_requests:ratio{status="500"} > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail. The replicas' logs say why."

      - alert: OodgateOverloaded
        expr: status:oodgate_image_requests:ratio{status="503"} > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The replicas turn away {{ $value | humanizePercentage }} of requests. Add replicas."

      - alert: OodgateQueueLong
        # Where a gateway turns requests away, the replicas count no 503s.
        expr: avg by (job, namespace) (avg_over_time(oodgate_queue_images[2m])) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} images are waiting in each replica. Add replicas."

      - alert: OodgateReloadFailed
        expr: sum by (job, namespace) (increase(oodgate_gate_reloads_total{result="failure"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A new gate file was refused, and the old gate is serving. Replace the file before a replica restarts.

      - alert: OodgateGatesDiffer
        expr: count by (job, namespace) (count by (job, namespace, gate) (oodgate_gate_info == 1)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The replicas serve {{ $value }} different gates.
