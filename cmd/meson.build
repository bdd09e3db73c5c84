launcher = static_library('launcher', include_directories: root_include, sources: [
  'backlog.c',
  'boot.c',
  'confine.c',
  'duration.c',
  'egress.c',
  'env_file.c',
  'environment.c',
  'host_lock.c',
  'host_path.c',
  'launcher.c',
  'layout.c',
  'limits/cgroup.c',
  'limits/governor.c',
  'limits/janitor.c',
  'limits/limits.c',
  'limits/sample.c',
  'limits/size.c',
  'listings.c',
  'network.c',
  'publish.c',
  'relay.c',
  'resident.c',
  'resolver.c',
  'say.c',
  'services.c',
  'streams.c',
  'terminal.c',
  'watches.c',
])

# Static, a program runs wherever it is copied and starts sooner. The sanitisers' libraries are dynamic.
program_link_args = ['-Wl,--wrap=__assert_fail'] + (get_option('b_sanitize') == 'none' ? ['-static-pie'] : [])

sentry_run_sources = files(
  'account.c',
  'defaults.c',
  'diagnose.c',
  'options.c',
  'plan.c',
  'sentry_run.c',
)
