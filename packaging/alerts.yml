# Alert rules for Prometheus. docs/operations.md says what to do about each.
groups:
  - name: qbridge
    rules:
      - alert: QbridgeDown
        expr: up{job="qbridge"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          runbook: "docs/operations.md#qbridgedown"
      - alert: QbridgeJobStalled
        expr: qbridge_job_stalled == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.name }} is not making progress"
          runbook: "docs/operations.md#qbridgejobstalled"
      - alert: QbridgeTransactionUnsettled
        expr: qbridge_unsettled_oldest_age_seconds > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A transaction has been unsettled for {{ $value | humanizeDuration }}"
          runbook: "docs/operations.md#qbridgetransactionunsettled"
      - alert: QbridgeForwardingStalled
        expr: qbridge_queue_forwarding_stalled == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Messages wait in {{ $labels.queue }}"
          runbook: "docs/operations.md#qbridgeforwardingstalled"
      - alert: QbridgeDeadLetters
        expr: qbridge_queue_depth{queue=~"dead-(xact|letter)"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has {{ $value }} messages"
          runbook: "docs/operations.md#qbridgedeadletters"
      - alert: QbridgeMessagesOld
        expr: qbridge_queue_oldest_age_seconds{queue!~"dead-(xact|letter)|.*:.*"} > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited {{ $value | humanizeDuration }} in {{ $labels.queue }}"
          runbook: "docs/operations.md#qbridgemessagesold"
      - alert: QbridgeQueueNearlyFull
        expr: qbridge_queue_bytes / (qbridge_queue_quota_bytes > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} is at {{ $value | humanizePercentage }} of its quota"
          runbook: "docs/operations.md#qbridgequeuenearlyfull"
      - alert: QbridgeDiskNearlyFull
        expr: qbridge_disk_nearly_full > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The node's disk is nearly full"
          runbook: "docs/operations.md#qbridgedisknearlyfull"
      - alert: QbridgeMessagesQuarantined
        expr: qbridge_quarantined_messages > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} damaged messages are quarantined"
          runbook: "docs/operations.md#qbridgemessagesquarantined"
      - alert: QbridgeSyncLagging
        expr: qbridge_sync_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The sync to {{ $labels.queue }} is {{ $value | humanizeDuration }} behind"
          runbook: "docs/operations.md#qbridgesynclagging"
      - alert: QbridgeSyncStale
        expr: time() - qbridge_sync_measured_timestamp_seconds > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The sync to {{ $labels.queue }} was last measured {{ $value | humanizeDuration }} ago"
          runbook: "docs/operations.md#qbridgesyncstale"
      - alert: QbridgeSyncRetainsWal
        expr: qbridge_sync_retained_wal_bytes > 10 * 2^30 or qbridge_sync_retained_wal_bytes > 4 * qbridge_sync_safe_wal_bytes
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The sync to {{ $labels.queue }} retains {{ $value | humanize1024 }}B of WAL"
          runbook: "docs/operations.md#qbridgesyncretainswal"
      - alert: QbridgeSyncSlotLost
        expr: qbridge_sync_slot_lost == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The sync to {{ $labels.queue }} has lost its replication slot"
          runbook: "docs/operations.md#qbridgesyncslotlost"
