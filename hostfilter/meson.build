compile_allowlists = executable('compile-allowlists', 'compile.c', 'allowlist.c', 'helper_allowlists.c',
  include_directories: root_include, dependencies: dependency('libseccomp'))

allowlist_programs = custom_target(output: 'programs.inc', command: compile_allowlists, capture: true)
common_sources += allowlist_programs
common_sources += files(
  'allowlist.c',
  'enforce.c',
  'helper_allowlists.c',
  'jail.c',
  'landlock.c',
  'pivot.c',
  'ring.c',
)
