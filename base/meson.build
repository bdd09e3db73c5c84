kernel_sources += files(
  'buffer.c',
  'caller.c',
  'core.c',
  'cred.c',
  'heap.c',
  'launcher.c',
  'limits.c',
  'loop.c',
  'pid.c',
  'poll_ring.c',
  'tree.c',
  'wait.c',
)
