# Each rule is checked once while it must be quiet, and once while it must fire.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: only when the last daemon has gone
    interval: 1m
    input_series:
      - {series: 'up{job="outdex", instance="a"}', values: 0x10}
      - {series: 'up{job="outdex", instance="b"}', values: 1x4 0x5}
    alert_rule_test:
      - {alertname: OutdexDown, eval_time: 4m}
      - alertname: OutdexDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical}
            exp_annotations:
              summary: "No outdex daemon answers"
              runbook: docs/runbook.md#no-relay-is-running

  - name: a source is down for longer than a restart
    interval: 1m
    input_series:
      - {series: 'outdex_source_up{job="outdex", source="eu"}', values: 1 0 1 1 0x5}
    alert_rule_test:
      - {alertname: OutdexSourceUnreachable, eval_time: 2m}
      - alertname: OutdexSourceUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical, source: eu}
            exp_annotations:
              summary: "Source eu cannot be read"
              runbook: docs/runbook.md#a-database-is-unreachable

  - name: a store is down for longer than a restart
    interval: 1m
    input_series:
      - {series: 'outdex_store_up{job="outdex", store="main"}', values: 1 0 1 1 0x5}
    alert_rule_test:
      - {alertname: OutdexStoreUnreachable, eval_time: 2m}
      - alertname: OutdexStoreUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical, store: main}
            exp_annotations:
              summary: "Store main cannot be read"
              runbook: docs/runbook.md#a-database-is-unreachable

  - name: apply was never run
    interval: 1m
    input_series:
      - {series: 'outdex_problems{job="outdex", kind="not_applied"}', values: 1x10}
    alert_rule_test:
      - {alertname: OutdexNotApplied, eval_time: 2m}
      - alertname: OutdexNotApplied
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning}
            exp_annotations:
              summary: "A database is not set up as the file says"
              runbook: docs/runbook.md#the-file-and-the-databases-differ

  - name: a tenant's migration is never finished
    interval: 1m
    input_series:
      - {series: 'outdex_problems{job="outdex", kind="tenant"}', values: 1x40}
    alert_rule_test:
      - {alertname: OutdexTenantLeftOut, eval_time: 20m}
      - alertname: OutdexTenantLeftOut
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning}
            exp_annotations:
              summary: "A tenant is not fully indexed"
              runbook: docs/runbook.md#a-tenant-is-left-out

  - name: nobody takes over a source
    interval: 1m
    input_series:
      - {series: 'outdex_source_relayed{job="outdex", source="eu"}', values: 1 0 1 1 0x5}
    alert_rule_test:
      - {alertname: OutdexNoRelay, eval_time: 2m}
      - alertname: OutdexNoRelay
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical, source: eu}
            exp_annotations:
              summary: "No process relays source eu"
              runbook: docs/runbook.md#no-relay-is-running

  - name: lag over max_lag is one alert, however many daemons see it
    interval: 1m
    input_series:
      - {series: 'outdex_index_lag_seconds{job="outdex", instance="a", index="by_town", source="eu"}', values: 59x4 90x5}
      - {series: 'outdex_index_lag_seconds{job="outdex", instance="b", index="by_town", source="eu"}', values: 59x4 90x5}
      - {series: 'outdex_max_lag_seconds{job="outdex", instance="a"}', values: 60x10}
      - {series: 'outdex_max_lag_seconds{job="outdex", instance="b"}', values: 60x10}
    alert_rule_test:
      - {alertname: OutdexIndexLagging, eval_time: 4m}
      - alertname: OutdexIndexLagging
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning, index: by_town, source: eu}
            exp_annotations:
              summary: "Index by_town is 1m 30s behind source eu"
              runbook: docs/runbook.md#lag-grows

  - name: a stopped stage is told from a slow one
    interval: 1m
    input_series:
      - {series: 'outdex_index_lag_seconds{job="outdex", index="by_town", source="eu"}', values: 0+60x10}
      - {series: 'outdex_index_lag_seconds{job="outdex", index="slow", source="eu"}', values: 600+20x10}
    alert_rule_test:
      - {alertname: OutdexIndexStalled, eval_time: 2m}
      - alertname: OutdexIndexStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical, index: by_town, source: eu}
            exp_annotations:
              summary: "Index by_town is receiving nothing from source eu"
              runbook: docs/runbook.md#lag-grows

  - name: a build stands still
    interval: 1m
    input_series:
      - {series: 'outdex_problems{job="outdex", kind="stalled"}', values: 1x10}
      - {series: 'outdex_problems{job="outdex", kind="lag"}', values: 1x10}
    alert_rule_test:
      - {alertname: OutdexWorkHeldUp, eval_time: 2m}
      - alertname: OutdexWorkHeldUp
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning, kind: stalled}
            exp_annotations:
              summary: "A build or a batch is making no progress (stalled)"
              runbook: docs/runbook.md#a-build-does-not-finish

  - name: an index turns invalid
    interval: 1m
    input_series:
      - {series: 'outdex_index_state{job="outdex", index="by_town", state="ready"}', values: 1x3 0x5}
      - {series: 'outdex_index_state{job="outdex", index="by_town", state="invalid"}', values: 0x3 1x5}
    alert_rule_test:
      - {alertname: OutdexIndexInvalid, eval_time: 3m}
      - alertname: OutdexIndexInvalid
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical, index: by_town}
            exp_annotations:
              summary: "Index by_town is invalid"
              runbook: docs/runbook.md#an-index-is-invalid

  - name: rows are parked
    interval: 1m
    input_series:
      - {series: 'outdex_dead_letters{job="outdex", index="by_town"}', values: 0x3 7x5}
    alert_rule_test:
      - {alertname: OutdexDeadLetters, eval_time: 3m}
      - alertname: OutdexDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning, index: by_town}
            exp_annotations:
              summary: "Rows missing from index by_town: 7"
              runbook: docs/runbook.md#dead-letters-appear

  - name: a growing outbox is told from one that drains
    interval: 1m
    input_series:
      - {series: 'outdex_outbox_pending{job="outdex", source="eu"}', values: 0+60000x20}
      - {series: 'outdex_outbox_pending{job="outdex", source="us"}', values: 9000000-60000x20}
    alert_rule_test:
      - {alertname: OutdexOutboxGrowing, eval_time: 5m}
      - alertname: OutdexOutboxGrowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning, source: eu}
            exp_annotations:
              summary: "The outbox of source eu keeps growing"
              runbook: docs/runbook.md#the-outbox-grows

  - name: the outbox nears max_outbox
    interval: 1m
    input_series:
      - {series: 'outdex_outbox_pending{job="outdex", source="eu"}', values: 700x3 900x5}
      - {series: 'outdex_max_outbox{job="outdex"}', values: 1000x10}
    alert_rule_test:
      - {alertname: OutdexOutboxNearLimit, eval_time: 3m}
      - alertname: OutdexOutboxNearLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical, source: eu}
            exp_annotations:
              summary: "The outbox of source eu is at 90% of max_outbox"
              runbook: docs/runbook.md#the-outbox-grows

  - name: the audit mends rows, which is told for an hour, and a restart is not
    interval: 1m
    input_series:
      - {series: 'outdex_audit_drift_total{job="outdex", instance="a", index="by_town"}', values: 0x5 3x64 0x20}
      - {series: 'outdex_audit_drift_total{job="outdex", instance="b", index="by_town"}', values: 0x90}
    alert_rule_test:
      - {alertname: OutdexDriftFound, eval_time: 5m}
      - alertname: OutdexDriftFound
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning, index: by_town}
            exp_annotations:
              summary: "The audit found wrong entries in index by_town, and mended them"
              runbook: docs/monitoring.md#the-audit-finds-drift
      - {alertname: OutdexDriftFound, eval_time: 80m}

  - name: drift cannot be mended, until its cause is removed
    interval: 1m
    input_series:
      - {series: 'outdex_audit_unmended_rows{job="outdex", index="by_town"}', values: 0x2 3x5 0x5}
    alert_rule_test:
      - alertname: OutdexDriftNotMended
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical, index: by_town}
            exp_annotations:
              summary: "Rows with wrong entries in index by_town that could not be mended: 3"
              runbook: docs/monitoring.md#the-audit-finds-drift
      - {alertname: OutdexDriftNotMended, eval_time: 11m}

  - name: a writer that does not claim causes duplicates, until they are removed
    interval: 1m
    input_series:
      - {series: 'outdex_duplicate_keys{job="outdex", index="by_email"}', values: 0x2 2x5 0x5}
    alert_rule_test:
      - {alertname: OutdexDuplicateKeys, eval_time: 4m}
      - alertname: OutdexDuplicateKeys
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning, index: by_email}
            exp_annotations:
              summary: "Keys of the unique index by_email that several rows share: 2"
              runbook: docs/unique-keys.md#duplicates
      - {alertname: OutdexDuplicateKeys, eval_time: 11m}

  - name: a daemon is started on a copy
    interval: 1m
    input_series:
      - {series: 'outdex_problems{job="outdex", kind="copy"}', values: 1x5}
    alert_rule_test:
      - {alertname: OutdexCopyRefused, eval_time: 1m}
      - alertname: OutdexCopyRefused
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical}
            exp_annotations:
              summary: "A source or a store is taken for a copy, and is left idle"
              runbook: docs/runbook.md#the-file-and-the-databases-differ

  - name: the audit ends no pass
    interval: 1m
    input_series:
      - {series: 'outdex_audit_overdue{job="outdex", index="by_town"}', values: 0x3 1x20}
      - {series: 'outdex_audit_overdue{job="outdex", index="by_name"}', values: 0x24}
    alert_rule_test:
      - {alertname: OutdexAuditOverdue, eval_time: 10m}
      - alertname: OutdexAuditOverdue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning, index: by_town}
            exp_annotations:
              summary: "Index by_town has not been proved exact for two audit periods"
              runbook: docs/monitoring.md#the-audit-is-overdue

  - name: a slot holds more WAL than it should
    interval: 1m
    input_series:
      - {series: 'outdex_slot_held_bytes{job="outdex", source="eu"}', values: 1024x3 2147483648x5}
      - {series: 'outdex_slot_alarm_bytes{job="outdex", source="eu"}', values: 1073741824x10}
    alert_rule_test:
      - {alertname: OutdexSlotHoldsWal, eval_time: 3m}
      - alertname: OutdexSlotHoldsWal
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical, source: eu}
            exp_annotations:
              summary: "Source eu keeps 2GiB of WAL for its replication slot"
              runbook: docs/runbook.md#the-slot-holds-wal-back

  - name: an export stays behind
    interval: 1m
    input_series:
      - {series: 'outdex_problems{job="outdex", kind="export"}', values: 1 0 1x7}
    alert_rule_test:
      - {alertname: OutdexExportBehind, eval_time: 5m}
      - alertname: OutdexExportBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning}
            exp_annotations:
              summary: "An export is held up or behind; `outdex status` says which, and why"
              runbook: docs/runbook.md#an-export-is-behind

  - name: a lost broker and a lock that lasts
    interval: 1m
    input_series:
      - {series: 'outdex_problems{job="outdex", kind="broker"}', values: 1x5}
      - {series: 'outdex_problems{job="outdex", kind="lock"}', values: 1 0 1x5}
    alert_rule_test:
      - alertname: OutdexBrokerLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: outdex, severity: critical}
            exp_annotations:
              summary: "A relay cannot publish to Kafka"
              runbook: docs/runbook.md#the-broker-is-down
      - {alertname: OutdexWaitsForLock, eval_time: 3m}
      - alertname: OutdexWaitsForLock
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: outdex, severity: warning}
            exp_annotations:
              summary: "An index is late because of a lock or an open transaction; `outdex status` names the session"
              runbook: docs/runbook.md#lag-grows
