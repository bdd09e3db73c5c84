harness = static_library('harness', 'harness.c', 'proc_text.c', include_directories: root_include)

# Tests make bad calls on purpose, which libc's fortified wrappers would refuse.
foreach family : [
  'attributes',
  'credentials',
  'directories',
  'exec',
  'futex',
  'inotify',
  'interfaces',
  'memory',
  'mounts',
  'mqueue',
  'namespaces',
  'paths',
  'process',
  'procfs',
  'scheduling',
  'signal',
  'socket',
  'stub',
  'system',
  'sysv_ipc',
  'tcp',
  'time',
  'tracing',
  'udp',
  'unix_socket',
]
  executable(family, family + '.c', include_directories: root_include, link_with: harness,
    dependencies: threads, c_args: ['-U_FORTIFY_SOURCE'], override_options: ['optimization=1'])
endforeach
