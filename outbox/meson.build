outbox_sources = files(
    'batch.c',
    'capture/cleaner.c',
    'capture/triggers.c',
    'coverage.c',
    'cycle.c',
    'fingerprints.c',
    'heartbeats.c',
    'kafka_sink.c',
    'kafka_tail.c',
    'key_range.c',
    'lease.c',
    'listing.c',
    'publisher.c',
    'reader.c',
    'relay.c',
    'render.c',
    'reread.c',
    'resync.c',
    'rivals.c',
    'scan.c',
    'tables.c',
    'tenants.c',
    'turns.c',
    'workload.c',
)

outbox = declare_dependency(link_with: static_library(
    'outbox', outbox_sources, dependencies: common))
