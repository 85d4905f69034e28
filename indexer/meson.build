indexer = declare_dependency(link_with: static_library(
    'indexer', 'admit.c', 'ceiling.c', 'copy.c', 'indexer.c', 'marks.c', 'steward.c', 'write.c', dependencies: common))
