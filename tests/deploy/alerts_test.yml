# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'stream_linreg_checkpoint_age_seconds{instance="idle"}', values: 0+60x30}
      - {series: 'stream_linreg_unsaved{instance="idle"}', values: 0+0x30}
      - {series: 'stream_linreg_checkpoint_age_seconds{instance="busy"}', values: 0+60x30}
      - {series: 'stream_linreg_unsaved{instance="busy"}', values: 1+0x30}
      - {series: 'stream_linreg_status{instance="idle", status="idle"}', values: 1+0x30}
      - {series: 'stream_linreg_status{instance="idle", status="stuck"}', values: 0+0x30}
      - {series: 'stream_linreg_status{instance="busy", status="rejecting"}', values: 1+0x30}
      - {series: 'stream_linreg_events_total{instance="idle"}', values: 9+0x30}
      - {series: 'stream_linreg_rejected_total{instance="idle"}', values: 9+0x30}
      - {series: 'stream_linreg_events_total{instance="busy"}', values: 0+100x30}
      - {series: 'stream_linreg_rejected_total{instance="busy"}', values: 0+2x30}
      - {series: 'stream_linreg_r2_frozen{instance="busy", model="sgd"}', values: -1+0x40}
      - {series: 'stream_linreg_r2_frozen{instance="busy", model="ridge"}', values: 0.5+0x40}
    alert_rule_test:
      - alertname: StreamLinregCheckpointOld
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: busy, severity: critical}
            exp_annotations: {summary: New work has not been saved for over ten minutes.}
      - alertname: StreamLinregNotReady
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: busy, status: rejecting, severity: critical}
            exp_annotations: {summary: The learner is rejecting.}
      - alertname: StreamLinregRejects
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: busy, severity: warning}
            exp_annotations: {summary: Over 1% of events are rejected.}
      - alertname: StreamLinregPoorModel
        eval_time: 40m
        exp_alerts: []

  - interval: 1m
    input_series:
      - {series: 'stream_linreg_status{status="stuck"}', values: 1+0x15}
      - {series: 'stream_linreg_status{status="stalled"}', values: 1+0x15}
      - {series: 'stream_linreg_status{status="disconnected"}', values: 1+0x15}
      - {series: 'stream_linreg_status{status="rejecting"}', values: 1+0x15}
      - {series: 'stream_linreg_status{status="starting"}', values: 1+0x15}
      - {series: 'stream_linreg_status{status="unlabelled"}', values: 1+0x15}
      - {series: 'stream_linreg_status{status="predicting"}', values: 1+0x15}
      - {series: 'stream_linreg_status{status="frozen"}', values: 1+0x15}
    alert_rule_test:
      - alertname: StreamLinregNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: {status: stuck, severity: critical}
            exp_annotations: {summary: The learner is stuck.}
          - exp_labels: {status: stalled, severity: critical}
            exp_annotations: {summary: The learner is stalled.}
          - exp_labels: {status: disconnected, severity: critical}
            exp_annotations: {summary: The learner is disconnected.}
          - exp_labels: {status: rejecting, severity: critical}
            exp_annotations: {summary: The learner is rejecting.}
          - exp_labels: {status: starting, severity: critical}
            exp_annotations: {summary: The learner is starting.}
      - alertname: StreamLinregUnlabelled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {status: unlabelled, severity: warning}
            exp_annotations: {summary: "Events come without labels, so nothing is learned."}

  # The learner stops learning at 30m. Only one replica follows it until then.
  - interval: 1m
    input_series:
      - {series: 'stream_linreg_learned_total{job="stream-linreg"}', values: 0+100x30 3000+0x40}
      - {series: 'up{job="stream-linreg-replicas", instance="fresh"}', values: 1+0x70}
      - {series: 'up{job="stream-linreg-replicas", instance="old"}', values: 1+0x70}
      - {series: 'up{job="stream-linreg-replicas", instance="empty"}', values: 1+0x70}
      - {series: 'up{job="stream-linreg-replicas", instance="down"}', values: 0+0x70}
      - series: 'stream_linreg_model_age_seconds{job="stream-linreg-replicas", instance="fresh"}'
        values: 5+0x30 65+60x40
      - {series: 'stream_linreg_model_age_seconds{job="stream-linreg-replicas", instance="old"}', values: 0+60x70}
    alert_rule_test:
      - alertname: StreamLinregReplicaDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: stream-linreg-replicas, instance: down, severity: critical}
            exp_annotations: {summary: A serving replica does not answer.}
      - alertname: StreamLinregReplicaStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: stream-linreg-replicas, instance: old, severity: warning}
            exp_annotations: {summary: "Events are being learned, and a replica has no recent model."}
          - exp_labels: {job: stream-linreg-replicas, instance: empty, severity: warning}
            exp_annotations: {summary: "Events are being learned, and a replica has no recent model."}
      - alertname: StreamLinregReplicaStale
        eval_time: 65m
        exp_alerts: []
