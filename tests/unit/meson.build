check = declare_dependency(dependencies: [dependency('check'), counters])
if get_option('b_sanitize').contains('address')
  check = declare_dependency(dependencies: check, sources: files('../sanitised/units.c'),
    link_args: '-Wl,--wrap=srunner_create,--wrap=vasprintf')
endif

foreach unit : [
  'allowlist',
  'cgroup_resources',
  'egress',
  'escapes',
  'guard',
  'image_reference',
  'jail',
  'launcher',
  'loop',
  'ldisc',
  'proc_formats',
  'protocol',
  'rewrite_x86_64',
  'stream_buffer',
  'tmp_bytes',
  'tree',
]
  executable(unit, unit + '.c', include_directories: root_include, link_with: program_libraries,
    dependencies: [check, jansson])
endforeach

foreach unit : ['ip', 'tcp']
  executable(unit, unit + '.c', 'simulation.c', include_directories: root_include, link_with: kernel,
    dependencies: check)
endforeach

executable('http', 'http.c', include_directories: root_include, link_with: program_libraries,
  dependencies: [check, http_for_tests])
