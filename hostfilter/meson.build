compile_allowlists = executable('compile-allowlists', 'compile.c', 'allowlist.c',
  include_directories: root_include, dependencies: dependency('libseccomp'))

kernel_sources += custom_target(output: 'programs.inc', command: compile_allowlists, capture: true)
kernel_sources += files(
  'allowlist.c',
  'enforce.c',
  'jail.c',
  'landlock.c',
  'message.c',
  'pivot.c',
  'ring.c',
)
