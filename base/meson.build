kernel_sources += files(
  'bpf.c',
  'caller.c',
  'core.c',
  'cred.c',
  'launcher.c',
  'limits.c',
  'pid.c',
  'snapshot/fields.c',
  'snapshot/file.c',
  'snapshot/identities.c',
  'snapshot/objects.c',
  'wait.c',
)
