# sentry-run, with the linker putting an audit around the kernel's life.
wrapped = [
  'allowlist_enforce', 'caller_copy_string', 'jail_landlock', 'kernel_halt', 'kernel_new', 'pthread_attr_setstacksize',
]
executable('sentry-audited', 'audit.c', 'seeds.c', '../fuzz/machine/script.c', include_directories: root_include,
  objects: sentry_run.extract_all_objects(recursive: false), link_with: program_libraries, dependencies: threads,
  link_args: [program_link_args, '-Wl,--wrap=' + ',--wrap='.join(wrapped)])
