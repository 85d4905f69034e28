audit_sources = files(
    'comparison.c',
    'judge.c',
    'look.c',
    'scan.c',
)

audit = declare_dependency(link_with: static_library(
    'audit', audit_sources, dependencies: common))
