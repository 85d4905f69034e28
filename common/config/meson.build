config_sources = files(
    'config.c', 'document.c', 'duration.c', 'endpoints.c', 'indexes.c', 'kafka.c', 'mistake.c', 'setting.c', 'sql.c',
    'values.c')
