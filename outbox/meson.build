outbox_sources = files(
    'batch.c',
    'capture/cleaner.c',
    'capture/triggers.c',
    'cycle.c',
    'kafka_sink.c',
    'kafka_tail.c',
    'lease.c',
    'publisher.c',
    'reader.c',
    'relay.c',
    'resync.c',
    'rivals.c',
    'tables.c',
)

outbox = declare_dependency(link_with: static_library(
    'outbox', outbox_sources, dependencies: common))
