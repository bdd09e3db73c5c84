# The stub has no libc, so it is built with flags of its own.
stub_files = files('stub/library.c', 'stub/library_changes.c', 'stub/library_files.c', 'stub/library_lookups.c',
  'stub/library_sockets.c', 'stub/library_task.c',
  'stub/fast_path.c', 'stub/library_x86_64.c', 'stub/start_x86_64.c', 'stub/x86_64.S')
stub = custom_target('sentry-stub',
  input: stub_files,
  output: 'sentry-stub',
  depend_files: files('stub/abi.h', 'stub/abi_x86_64.h', '../base/x86_64.h',
    '../hostfilter/stub_calls.def', 'stub/link_x86_64.ld', 'stub/fast_path.def', 'stub/fast_path.h',
    'stub/cache.h', 'stub/sockets.h', 'stub/library.h', 'frame_x86_64.h', '../base/changes.h'),
  command: [
    cc.cmd_array(), '-std=gnu17', '-D_GNU_SOURCE', '-O2', '-Wall', '-Werror', '-I', meson.project_source_root(),
    '-ffreestanding', '-fPIE', '-fvisibility=hidden', '-fno-stack-protector', '-fcf-protection=none',
    '-mgeneral-regs-only', '-Wframe-larger-than=256', '-U_FORTIFY_SOURCE',
    '-nostdlib', '-static', '-s', '-Wl,--build-id=none,--no-relax',
    '-T', meson.current_source_dir() / 'stub/link_x86_64.ld', '@INPUT@', '-o', '@OUTPUT@',
  ])

kernel_sources += custom_target('stub-image',
  input: 'stub/image.S',
  output: 'stub-image.o',
  depends: stub,
  command: [cc.cmd_array(), '-c', '@INPUT@', '-o', '@OUTPUT@'])

kernel_sources += files(
  'arena.c',
  'context.c',
  'copy.c',
  'launch.c',
  'ptrace/ptrace_x86_64.c',
  'requests.c',
  'seccomp/doorbell.c',
  'seccomp/handoff.c',
  'seccomp/rewrite_x86_64.c',
  'seccomp/seccomp_x86_64.c',
  'seccomp/spin_policy.c',
  'slot_x86_64.c',
  'space.c',
  'stub/fast_path.c',
  'warm.c',
)
