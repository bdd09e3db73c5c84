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
  '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
), language: 'c')
if cc.get_id() == 'clang' # to which a reference that is held to the end of its scope is unused
  add_project_arguments('-Wno-unused-variable', language: 'c')
endif

# A sanitised build shows the mistakes that the release build's hardening would cover.
sanitised = get_option('b_sanitize') != 'none'
add_project_arguments(cc.get_supported_arguments('-ftrivial-auto-var-init=' + (sanitised ? 'pattern' : 'zero')),
  language: 'c')
if sanitised
  add_project_arguments('-U_FORTIFY_SOURCE', '-fno-sanitize-recover=all', language: 'c')
elif get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-coverage=stack-depth', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

root_include = include_directories('.')
threads = dependency('threads')
uring = dependency('liburing', static: true)
cc.has_header('uthash.h', required: true)

# A folder includes only from those before it, and trusted code never from the kernel: see scripts/check-folders.
common_sources = []
kernel_sources = []
foreach folder : ['hostfilter', 'common', 'base', 'platform', 'fs', 'net', 'sentry', 'syscalls', 'boot', 'host', 'cmd']
  subdir(folder)
endforeach
# The counters are a shared mapping of a file, so a jailed process needs no host call to save them. Programs
# whose counted code is the same would take each other's file, so all but sentry-run count their own too.
counting = ['-fprofile-instr-generate=' + meson.project_build_root() / 'counts/%m%c.profraw']
counters = not get_option('coverage') ? [] : declare_dependency(link_args: counting,
  compile_args: [counting, '-fcoverage-mapping', '-mllvm', '-runtime-counter-relocation'])
common = static_library('common', common_sources, include_directories: root_include, dependencies: [uring, counters])
kernel = static_library('kernel', kernel_sources, include_directories: root_include, link_with: common,
  dependencies: [threads, uring, counters])
trusted = static_library('trusted', host_sources, include_directories: root_include, link_with: common,
  dependencies: host_dependencies)
program_libraries = [trusted, kernel]
program_dependencies = [threads, uring, jansson]

# This program is never run. That it links proves that trusted code needs nothing of the kernel or the commands.
executable('trusted-alone', link_whole: [trusted, common], dependencies: [host_dependencies, uring],
  link_args: ['-Wl,--defsym=main=launcher_run', sanitised ? [] : '-static-pie'])
custom_target(output: 'folders-checked', input: [kernel_sources, common_sources, host_sources, sentry_run_sources,
    sentry_box_sources, sentry_image_sources, sentry_oci_sources],
  capture: true, build_by_default: true,
  command: [find_program('scripts/check-folders'), '@INPUT@'])

sentry_run = executable('sentry-run', sentry_run_sources, include_directories: root_include,
  link_with: program_libraries, link_args: program_link_args, dependencies: program_dependencies, install: true)
sentry_box = executable('sentry-box', sentry_box_sources, interpreter_object, include_directories: root_include,
  link_with: program_libraries, link_args: program_link_args, dependencies: [program_dependencies, resolv, counters],
  install: true)
sentry_oci = executable('sentry-oci', sentry_oci_sources, include_directories: root_include,
  link_with: program_libraries, link_args: program_link_args, dependencies: [program_dependencies, counters],
  install: true)
# The only dynamic program, so that it gets the host's updates to TLS and to the archive formats.
sentry_image = executable('sentry-image', sentry_image_sources, include_directories: root_include,
  link_with: trusted, dependencies: [host_dependencies, image_dependencies], install: true)
install_man('docs/man/sentry-run.1', 'docs/man/sentry-box.1', 'docs/man/sentry-image.1', 'docs/man/sentry-oci.8')
foreach program : ['sentry-run', 'sentry-box', 'sentry-image']
  install_data('completion' / program + '.bash', rename: program,
    install_dir: get_option('datadir') / 'bash-completion/completions')
  install_data('completion/_' + program, install_dir: get_option('datadir') / 'zsh/site-functions')
endforeach
install_data('docs/report.schema.json')

if get_option('tests')
  subdir('tests')
endif
