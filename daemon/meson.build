daemon_sources = files(
    'daemon.c',
    'direct_sink.c',
    'watchdog.c',
)

daemon = declare_dependency(link_with: static_library(
    'daemon', daemon_sources, dependencies: [monitor, audit, consumer, indexer, outbox, common]))
