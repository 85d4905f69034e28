# Every daemon reports on the whole system, so each rule aggregates over the daemons to give a single alert.
# Test a change with: promtool test rules alerts.test.yml
groups:
  - name: outdex
    rules:
      # If no daemon is up, no other rule can fire, since their metrics come from the daemons.
      - alert: OutdexDown
        expr: max by (job) (up{job="outdex"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No outdex daemon answers"
          runbook: docs/runbook.md#no-relay-is-running

      - alert: OutdexSourceUnreachable
        expr: min by (job, source) (outdex_source_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Source {{ $labels.source }} cannot be read"
          runbook: docs/runbook.md#a-database-is-unreachable

      - alert: OutdexStoreUnreachable
        expr: min by (job, store) (outdex_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Store {{ $labels.store }} cannot be read"
          runbook: docs/runbook.md#a-database-is-unreachable

      - alert: OutdexNotApplied
        expr: max by (job) (outdex_problems{kind="not_applied"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A database is not set up as the file says"
          runbook: docs/runbook.md#the-file-and-the-databases-differ

      - alert: OutdexCopyRefused
        expr: max by (job) (outdex_problems{kind="copy"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A source or a store is taken for a copy, and is left idle"
          runbook: docs/runbook.md#the-file-and-the-databases-differ

      - alert: OutdexNoRelay
        expr: max by (job, source) (outdex_source_relayed) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No process relays source {{ $labels.source }}"
          runbook: docs/runbook.md#no-relay-is-running

      - alert: OutdexIndexLagging
        expr: >
          max by (job, index, source) (
            outdex_index_lag_seconds > on (job, instance) group_left () outdex_max_lag_seconds)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Index {{ $labels.index }} is {{ $value | humanizeDuration }} behind source {{ $labels.source }}"
          runbook: docs/runbook.md#lag-grows

      # If lag grows by a second every second, some stage has stopped and is not merely slow.
      - alert: OutdexIndexStalled
        expr: >
          max by (job, index, source) (
            deriv(outdex_index_lag_seconds[3m]) > 0.95 and outdex_index_lag_seconds > 180)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Index {{ $labels.index }} is receiving nothing from source {{ $labels.source }}"
          runbook: docs/runbook.md#lag-grows

      - alert: OutdexBrokerLost
        expr: max by (job) (outdex_problems{kind="broker"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A relay cannot publish to Kafka"
          runbook: docs/runbook.md#the-broker-is-down

      - alert: OutdexWaitsForLock
        expr: max by (job) (outdex_problems{kind="lock"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "An index is late because of a lock or an open transaction; `outdex status` names the session"
          runbook: docs/runbook.md#lag-grows

      # An index has no lag before it is built, so OutdexIndexLagging cannot see a stuck build.
      - alert: OutdexWorkHeldUp
        expr: max by (job, kind) (outdex_problems{kind=~"stalled|trouble"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A build or a batch is making no progress ({{ $labels.kind }})"
          runbook: docs/runbook.md#a-build-does-not-finish

      # Tenants are migrated one at a time, so one that is left out for a few minutes is normal.
      - alert: OutdexTenantLeftOut
        expr: max by (job) (outdex_problems{kind="tenant"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A tenant is not fully indexed"
          runbook: docs/runbook.md#a-tenant-is-left-out

      - alert: OutdexIndexInvalid
        expr: max by (job, index) (outdex_index_state{state="invalid"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Index {{ $labels.index }} is invalid"
          runbook: docs/runbook.md#an-index-is-invalid

      - alert: OutdexDeadLetters
        expr: max by (job, index) (outdex_dead_letters) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Rows missing from index {{ $labels.index }}: {{ $value }}"
          runbook: docs/runbook.md#dead-letters-appear

      - alert: OutdexOutboxGrowing
        expr: max by (job, source) (outdex_outbox_pending > 100000 and deriv(outdex_outbox_pending[5m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The outbox of source {{ $labels.source }} keeps growing"
          runbook: docs/runbook.md#the-outbox-grows

      - alert: OutdexOutboxNearLimit
        expr: >
          max by (job, source) (
            outdex_outbox_pending / on (job, instance) group_left () outdex_max_outbox) >= 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The outbox of source {{ $labels.source }} is at {{ $value | humanizePercentage }} of max_outbox"
          runbook: docs/runbook.md#the-outbox-grows

      - alert: OutdexSlotHoldsWal
        expr: max by (job, source) (outdex_slot_held_bytes and outdex_slot_held_bytes >= outdex_slot_alarm_bytes)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Source {{ $labels.source }} keeps {{ $value | humanize1024 }}B of WAL for its replication slot"
          runbook: docs/runbook.md#the-slot-holds-wal-back

      - alert: OutdexExportBehind
        expr: max by (job) (outdex_problems{kind="export"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An export is held up or behind; `outdex status` says which, and why"
          runbook: docs/runbook.md#an-export-is-behind

      # The entries are correct again, but something other than outdex wrote to the index, or a change was missed.
      - alert: OutdexDriftFound
        expr: sum by (job, index) (increase(outdex_audit_drift_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The audit found wrong entries in index {{ $labels.index }}, and mended them"
          runbook: docs/monitoring.md#the-audit-finds-drift

      - alert: OutdexDriftNotMended
        expr: max by (job, index) (outdex_audit_unmended_rows) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Rows with wrong entries in index {{ $labels.index }} that could not be mended: {{ $value }}"
          runbook: docs/monitoring.md#the-audit-finds-drift

      - alert: OutdexDuplicateKeys
        expr: max by (job, index) (outdex_duplicate_keys) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Keys of the unique index {{ $labels.index }} that several rows share: {{ $value }}"
          runbook: docs/unique-keys.md#duplicates

      - alert: OutdexAuditOverdue
        expr: max by (job, index) (outdex_audit_overdue) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Index {{ $labels.index }} has not been proved exact for two audit periods"
          runbook: docs/monitoring.md#the-audit-is-overdue
