kernel_sources += files(
  'bpf.c',
  'caller.c',
  'core.c',
  'cred.c',
  'launcher.c',
  'limits.c',
  'pid.c',
  'wait.c',
)
