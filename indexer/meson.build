indexer_sources = files(
    'admit.c',
    'build.c',
    'copy.c',
    'dead_letters.c',
    'entry_changes.c',
    'high_water.c',
    'indexer.c',
    'lanes.c',
    'last_good.c',
    'maintenance.c',
    'new_rows.c',
    'shares.c',
    'small_batch.c',
    'source_types.c',
    'spares.c',
    'statements.c',
    'streams.c',
    'write.c',
)

indexer = declare_dependency(link_with: static_library(
    'indexer', indexer_sources, dependencies: common))
