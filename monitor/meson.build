monitor_sources = files(
    'causes.c',
    'database_problems.c',
    'effects.c',
    'file_drift.c',
    'gauges.c',
    'health.c',
    'health_json.c',
    'health_report.c',
    'history.c',
    'http.c',
    'index_problems.c',
    'monitor.c',
    'probe.c',
    'reading.c',
)

monitor = declare_dependency(link_with: static_library(
    'monitor', monitor_sources, dependencies: common))
