common_sources = files(
    'buffer.c',
    'config/config.c',
    'config/document.c',
    'config/duration.c',
    'config/endpoints.c',
    'config/indexes.c',
    'config/kafka.c',
    'config/mistake.c',
    'config/setting.c',
    'config/sql.c',
    'config/values.c',
    'embedded.c',
    'error.c',
    'kafka/client.c',
    'kafka/message.c',
    'kafka/topics.c',
    'key_table.c',
    'log.c',
    'memory.c',
    'metrics.c',
    'pg/array.c',
    'pg/await.c',
    'pg/connect.c',
    'pg/databases.c',
    'pg/lock_retry.c',
    'pg/pg.c',
    'pg/rows.c',
    'pg/schema.c',
    'progress.c',
    'record/json_scratch.c',
    'record/wire.c',
    'task.c',
)

embedded = custom_target(
    output: 'embedded_files.c', depfile: 'embedded_files.d',
    command: [find_program('../sql/embed.py'), meson.project_source_root(), '@OUTPUT@', '@DEPFILE@'])

common = declare_dependency(
    include_directories: root, dependencies: libraries,
    link_with: static_library('common', common_sources, embedded, include_directories: root, dependencies: libraries))
