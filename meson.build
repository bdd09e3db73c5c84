project('sentry', 'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: [
    'c_std=gnu17', 'optimization=2', 'debug=true', 'warning_level=2', 'b_pie=true', 'default_library=static',
  ])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DSENTRY_VERSION="@0@"'.format(meson.project_version()), language: 'c')
add_project_arguments(cc.get_supported_arguments(
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  # A list whose head is on the stack looks to gcc like a pointer that escapes.
  '-Wno-dangling-pointer',
  # Guest-chosen integers may wrap, and guest bytes are viewed through more than one type.
  '-fwrapv', '-fno-strict-aliasing',
  '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection', '-ftrivial-auto-var-init=zero',
), language: 'c')
if get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

root_include = include_directories('.')
threads = dependency('threads')
uring = dependency('liburing', static: true)
cc.has_header('uthash.h', required: true)

# A folder includes only from those before it in this list.
kernel_sources = []
foreach folder : ['hostfilter', 'base', 'platform', 'fs', 'net', 'sentry', 'syscalls']
  subdir(folder)
endforeach
kernel = static_library('kernel', kernel_sources, include_directories: root_include, dependencies: [threads, uring])
custom_target(output: 'folders-checked', input: kernel_sources, capture: true, build_by_default: true,
  command: [find_program('scripts/check-folders'), '@INPUT@'])
subdir('cmd')
executable('sentry-run', sentry_run_sources, include_directories: root_include, link_with: [launcher, kernel],
  link_args: program_link_args, dependencies: threads, install: true)

if jansson.version().version_compare('>= 2.14')
  subdir('cmd/oci')
  executable('sentry-oci', sentry_oci_sources, include_directories: root_include, link_with: [launcher, kernel],
    link_args: program_link_args, install: true,
    dependencies: [threads, uring, jansson, dependency('libseccomp', static: get_option('b_sanitize') == 'none')])
endif
install_man('docs/man/sentry-run.1', 'docs/man/sentry-oci.8')
install_data('completion/sentry-run.bash', rename: 'sentry-run',
  install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completion/_sentry-run', install_dir: get_option('datadir') / 'zsh/site-functions')
install_data('docs/report.schema.json')

if get_option('tests')
  subdir('tests')
endif
