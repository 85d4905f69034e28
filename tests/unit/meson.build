check = dependency('check', required: false, disabler: true)

# Each name has a file test_NAME.c that defines add_tests().
unit_tests = [
    'admit',
    'config',
    'config_mistakes',
    'coverage',
    'duration',
    'high_water',
    'key_batches',
    'key_range',
    'listing_cursor',
    'member',
    'offsets',
    'pgoutput',
    'quota',
    'read_size',
    'scheduler',
    'trace',
    'wire',
]

unit_support = static_library('unit_support', 'main.c', 'config_text.c', 'stream.c', dependencies: [common, check],
                              build_by_default: false)
foreach name : unit_tests
    test(name, executable('test_' + name, 'test_@0@.c'.format(name), link_with: unit_support,
                          dependencies: [outbox, consumer, indexer, common, joins, check]),
         workdir: meson.project_source_root(), timeout: 300)
endforeach
