subdir('config')

embedded = custom_target(
    output: 'embedded_files.c', depfile: 'embedded_files.d',
    command: [find_program('../sql/embed.py'), meson.project_source_root(), '@OUTPUT@', '@DEPFILE@'])

common_sources = files(
    'buffer.c', 'embedded.c', 'error.c', 'json_scratch.c', 'key_table.c', 'kafka_client.c', 'kafka_message.c', 'kafka_topics.c', 'log.c', 'memory.c', 'metrics.c', 'pg.c',
    'pg_array.c', 'pg_connect.c', 'schema.c', 'task.c', 'wire.c')

common = declare_dependency(
    include_directories: root, dependencies: libraries,
    link_with: static_library('common', config_sources, common_sources, embedded,
                              include_directories: root, dependencies: libraries))
