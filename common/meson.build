subdir('config')

common = declare_dependency(
    include_directories: root, dependencies: libraries,
    link_with: static_library('common', config_sources, 'error.c', 'memory.c',
                              include_directories: root, dependencies: libraries))
