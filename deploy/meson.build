# What `meson install` puts beside the binary.
datadir = get_option('datadir')
docdir = datadir / 'doc' / 'outdex'

install_data('outdex.sample.yaml', install_dir: docdir / 'examples')
install_data('../LICENSE', install_dir: docdir)
install_subdir('../docs', install_dir: docdir, strip_directory: true)
install_subdir('prometheus', install_dir: docdir / 'examples')
install_subdir('grafana', install_dir: docdir / 'examples')
install_data('completion.bash', rename: 'outdex', install_dir: datadir / 'bash-completion' / 'completions')

install_data('systemd/outdex.sysusers', rename: 'outdex.conf', install_dir: 'lib/sysusers.d')
configure_file(input: 'systemd/outdex.service.in', output: 'outdex.service', install_dir: 'lib/systemd/system',
               configuration: {'bindir': get_option('prefix') / get_option('bindir')})

lowdown = find_program('lowdown', required: false, native: true)
if lowdown.found() and meson.can_run_host_binaries()
    render = [find_program('man/render.py'), lowdown, meson.project_version(), '@INPUT@', '@OUTPUT@']
    custom_target(input: 'man/outdex.md', output: 'outdex.1', command: [render, outdex],
                  install: true, install_dir: get_option('mandir') / 'man1')
    custom_target(input: '../docs/settings.md', output: 'outdex.yaml.5', command: render,
                  install: true, install_dir: get_option('mandir') / 'man5')
else
    message('The man pages are left out: they need lowdown, and a binary that runs here.')
endif
