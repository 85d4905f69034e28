indexer_sources = files(
    'admit.c',
    'build.c',
    'indexer.c',
    'maintenance.c',
    'marks.c',
    'new_rows.c',
    'write.c',
)

indexer = declare_dependency(link_with: static_library(
    'indexer', indexer_sources, dependencies: common))
