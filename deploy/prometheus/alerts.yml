# docs/operating.md says what to do about each. The scrape jobs must be named as in prometheus.yml.
groups:
  - name: stream-linreg
    rules:
      - alert: StreamLinregDown
        expr: up{job="stream-linreg"} == 0 or absent(up{job="stream-linreg"})
        for: 3m
        labels: {severity: critical}
        annotations: {summary: The learner does not answer.}

      - alert: StreamLinregNotReady
        expr: stream_linreg_status{status=~"stuck|stalled|disconnected|rejecting|starting", job!="stream-linreg-replicas"} == 1
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "The learner is {{ $labels.status }}."}

      - alert: StreamLinregUnlabelled
        expr: stream_linreg_status{status="unlabelled"} == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Events come without labels, so nothing is learned."}

      # An idle learner writes no checkpoint, and needs none.
      - alert: StreamLinregCheckpointOld
        expr: stream_linreg_checkpoint_age_seconds > 600 and stream_linreg_unsaved == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: New work has not been saved for over ten minutes.}

      - alert: StreamLinregFallingBehind
        expr: stream_linreg_lag > 100000 and deriv(stream_linreg_lag[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The backlog is large and growing.}

      - alert: StreamLinregNoEvents
        expr: increase(stream_linreg_events_total{job="stream-linreg"}[30m]) == 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: No event has come for an hour.}

      - alert: StreamLinregRejects
        expr: rate(stream_linreg_rejected_total[10m]) / rate(stream_linreg_events_total[10m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 1% of events are rejected.}

      - alert: StreamLinregLabelsLost
        expr: >-
          rate(stream_linreg_labels_expired_total[1h]) + rate(stream_linreg_labels_orphans_total[1h])
          > 0.1 * rate(stream_linreg_labels_joined_total[1h])
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Many events or labels never meet their other half.}

      - alert: StreamLinregDrift
        expr: increase(stream_linreg_drifts_total[15m]) > 0
        labels: {severity: info}
        annotations: {summary: The error rose sharply and stayed up.}

      - alert: StreamLinregPoorModel
        expr: max without (model) (stream_linreg_r2_frozen) < 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "No model, once saved, beats predicting the mean."}

      - alert: StreamLinregReplicaDown
        expr: up{job="stream-linreg-replicas"} == 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: A serving replica does not answer.}

      # A model is rightly old while nothing is learned. A replica with no model has no age at all.
      - alert: StreamLinregReplicaStale
        expr: >-
          (up{job="stream-linreg-replicas"} == 1 unless on (job, instance) stream_linreg_model_age_seconds < 900)
          and on () sum(increase(stream_linreg_learned_total{job="stream-linreg"}[5m] offset 5m)) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Events are being learned, and a replica has no recent model."}
