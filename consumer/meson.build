consumer = declare_dependency(link_with: static_library(
    'consumer', 'consumer.c', 'intake.c', 'member.c', dependencies: [indexer, common]))
