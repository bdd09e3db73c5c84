kernel_sources += files(
  'caller.c',
  'core.c',
  'cred.c',
  'launcher.c',
  'limits.c',
  'pid.c',
  'wait.c',
)
