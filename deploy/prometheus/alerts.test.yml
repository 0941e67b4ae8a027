# promtool test rules deploy/prometheus/alerts.test.yml
# A sample a minute: `0+95x60` is a counter that grows by 95 a minute for an hour.
rule_files: [alerts.yml]

tests:
  - name: a shift is reported after five minutes, summed over replicas and labels
    interval: 1m
    input_series:
      - {series: 'oodgate_baseline_reject_ratio{job="a", instance="1"}', values: 0.05x60}
      - {series: 'oodgate_baseline_reject_ratio{job="a", instance="2"}', values: 0.05x60}
      - series: 'oodgate_decisions_total{job="a", instance="1", label="hat", decision="accept"}'
        values: 0+95x30 2900+50x30
      - series: 'oodgate_decisions_total{job="a", instance="2", label="dress", decision="reject"}'
        values: 0+5x30 200+50x30
    alert_rule_test:
      - {alertname: OodgateRejectRateDrift, eval_time: 30m}
      - {alertname: OodgateRejectRateDrift, eval_time: 35m}
    promql_expr_test:
      - &drifting
        expr: count(ALERTS{alertname="OodgateRejectRateDrift", alertstate="firing", window="15m"})
        eval_time: 40m
        exp_samples: [{value: 1}]

  - name: a high rate is no drift where it is the baseline, even across a restart
    interval: 1m
    input_series:
      - {series: 'oodgate_baseline_reject_ratio{job="a"}', values: 0.24x60}
      - {series: 'oodgate_decisions_total{job="a", decision="accept"}', values: 0+76x30 0+76x30}
      - {series: 'oodgate_decisions_total{job="a", decision="reject"}', values: 0+24x30 0+24x30}
    alert_rule_test:
      - {alertname: OodgateRejectRateDrift, eval_time: 30m}
      - {alertname: OodgateRejectRateDrift, eval_time: 40m}

  - name: rejects that stop are drift too
    interval: 1m
    input_series:
      - {series: 'oodgate_baseline_reject_ratio{job="a"}', values: 0.24x60}
      - {series: 'oodgate_decisions_total{job="a", decision="accept"}', values: 0+100x60}
    promql_expr_test: [*drifting]

  - name: few images are judged only once the long window holds enough
    interval: 1m
    input_series:
      - {series: 'oodgate_baseline_reject_ratio{job="a"}', values: 0.05x240}
      - {series: 'oodgate_decisions_total{job="a", decision="reject"}', values: 0+1x240}
    alert_rule_test:
      - {alertname: OodgateRejectRateDrift, eval_time: 190m}
      - alertname: OodgateRejectRateDrift
        eval_time: 210m
        exp_alerts:
          - exp_labels: {job: a, window: 6h, severity: warning}
            exp_annotations:
              summary: 100% of images were rejected in 6h, far from the baseline.
              description: The images have changed. Fit again with the new ones, or set OODGATE_BASELINE_REJECT_RATE if this rate is expected.

  - name: an excess that chance explains among few images is drift among many
    interval: 1m
    input_series:
      - {series: 'oodgate_baseline_reject_ratio{job="few"}', values: 0.05x60}
      - {series: 'oodgate_decisions_total{job="few", decision="accept"}', values: 0+22x60}
      - {series: 'oodgate_decisions_total{job="few", decision="reject"}', values: 0+3x60}
      - {series: 'oodgate_baseline_reject_ratio{job="many"}', values: 0.05x60}
      - {series: 'oodgate_decisions_total{job="many", decision="accept"}', values: 0+2200x60}
      - {series: 'oodgate_decisions_total{job="many", decision="reject"}', values: 0+300x60}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertstate="firing", window="15m"})
        eval_time: 40m
        exp_samples: [{labels: '{job="many"}', value: 1}]

  - name: a healthy service raises nothing, busy or idle
    interval: 1m
    input_series:
      - {series: 'oodgate_gate_info{job="a", instance="1", gate="x"}', values: 1x60}
      - {series: 'oodgate_gate_info{job="a", instance="2", gate="x"}', values: 1x60}
      - {series: 'oodgate_gate_reloads_total{job="a", result="success"}', values: 0+1x60}
      - {series: 'oodgate_gate_reloads_total{job="a", result="failure"}', values: 0x60}
      - {series: 'oodgate_queue_images{job="a", instance="1"}', values: 4x20 256x4 4x30}
      - {series: 'oodgate_baseline_reject_ratio{job="a"}', values: 0.05x60}
      - {series: 'oodgate_decisions_total{job="a", decision="accept"}', values: 0+95x30 2850x30}
      - {series: 'oodgate_decisions_total{job="a", decision="reject"}', values: 0+5x30 150x30}
      - series: 'oodgate_requests_total{job="a", route="/classify", status="200"}'
        values: 0+100x30 3000x30
      - {series: 'oodgate_requests_total{job="a", route="/ready", status="503"}', values: 0+50x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m}

  - name: a sick one raises each alert
    interval: 1m
    input_series:
      - {series: 'oodgate_gate_info{job="a", instance="1", gate="x"}', values: 1x20 stale}
      - {series: 'oodgate_gate_info{job="a", instance="2", gate="y"}', values: 1x20 stale}
      - {series: 'oodgate_gate_reloads_total{job="a", result="failure"}', values: 0x10 1x10}
      - {series: 'oodgate_queue_images{job="a", instance="1"}', values: 128x20}
      - {series: 'oodgate_requests_total{job="a", route="/classify", status="200"}', values: 0+80x20}
      - {series: 'oodgate_requests_total{job="a", route="/classify", status="500"}', values: 0+5x20}
      - series: 'oodgate_requests_total{job="a", route="/classify/batch", status="503"}'
        values: 0+15x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="OodgateFailing"}', value: 1}
          - {labels: '{alertname="OodgateGatesDiffer"}', value: 1}
          - {labels: '{alertname="OodgateOverloaded"}', value: 1}
          - {labels: '{alertname="OodgateQueueLong"}', value: 1}
          - {labels: '{alertname="OodgateReloadFailed"}', value: 1}
    alert_rule_test:
      - alertname: OodgateDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica is serving a gate.}
