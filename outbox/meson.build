outbox = declare_dependency(link_with: static_library(
    'outbox', 'batch.c', 'cycle.c', 'deliver.c', 'kafka_sink.c', 'kafka_tail.c', 'keeper.c', 'publish.c', 'relay.c',
    'resync.c', 'tables.c', dependencies: common))
