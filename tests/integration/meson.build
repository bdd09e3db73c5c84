# Programs that the integration tests run.
executable('without', 'without.c', dependencies: dependency('libseccomp'))

# sentry-run, with some of its functions replaced by the linker.
fallen_link_args = program_link_args + ['-Wl,--wrap=container_start,--wrap=ring_open']
fallen_sources = files('fallen/fallen.c', 'fallen/host.c', 'fallen/launcher.c', 'fallen/stub.c')
executable('fallen-sentry', sentry_run_sources, fallen_sources,
  include_directories: root_include, link_with: program_libraries, dependencies: [threads, uring],
  link_args: fallen_link_args)
executable('faulty-sentry', sentry_run_sources, 'faulty.c',
  include_directories: root_include, link_with: program_libraries, dependencies: threads,
  link_args: program_link_args + ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=pthread_create,--wrap=syscall'])

executable('fallen-oci', fallen_sources, objects: sentry_oci.extract_all_objects(recursive: false),
  include_directories: root_include, link_with: program_libraries, dependencies: [program_dependencies, counters],
  link_args: fallen_link_args)

foreach program : ['hogs', 'nests']
  executable(program, program + '.c', include_directories: root_include, link_with: harness, dependencies: threads)
endforeach
