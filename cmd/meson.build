# From options to a sandbox that has ended. sentry-box has these too.
setup_sources = files(
  'run/changes.c',
  'run/diagnose.c',
  'run/ending.c',
  'run/options.c',
  'run/report.c',
  'run/settle.c',
  'run/setup.c',
  'run/snapshots.c',
)

sentry_run_sources = setup_sources + files(
  'run/doctor.c',
  'run/main.c',
)

box_server_sources = files(
  'box/protocol.c',
  'box/server/changes.c',
  'box/server/command.c',
  'box/server/command_methods.c',
  'box/server/command_spec.c',
  'box/server/connection.c',
  'box/server/describe.c',
  'box/server/files.c',
  'box/server/log.c',
  'box/server/methods.c',
  'box/server/params.c',
  'box/server/replies.c',
  'box/server/request.c',
  'box/server/saved_commands.c',
  'box/server/server.c',
  'box/server/snapshot.c',
  'box/state.c',
)

sentry_box_sources = setup_sources + box_server_sources + files(
  'box/arguments.c',
  'box/commit.c',
  'box/copy.c',
  'box/copy_in.c',
  'box/copy_out.c',
  'box/create.c',
  'box/detached.c',
  'box/exec.c',
  'box/list.c',
  'box/main.c',
  'box/manage.c',
  'box/review.c',
  'box/snapshot.c',
)

mcp_sources = files(
  'box/mcp/answer.c',
  'box/mcp/changes.c',
  'box/mcp/checkpoint.c',
  'box/mcp/command.c',
  'box/mcp/excerpt.c',
  'box/mcp/files.c',
  'box/mcp/lines.c',
  'box/mcp/link.c',
  'box/mcp/python.c',
  'box/mcp/request.c',
  'box/mcp/result.c',
  'box/mcp/server.c',
  'box/mcp/tools.c',
)
rpc_sources = files('box/rpc.c')
sentry_box_sources += mcp_sources + rpc_sources
interpreter_object = custom_target('interpreter',
  input: 'box/mcp/interpreter.S',
  output: 'interpreter.o',
  depend_files: files('../clients/interpreter.py'),
  command: [cc.cmd_array(), '-Wa,-I@SOURCE_ROOT@', '-c', '@INPUT@', '-o', '@OUTPUT@'])

# For base64.
resolv = cc.find_library('resolv', static: not sanitised)

sentry_image_sources = files(
  'fatal.c',
  'image/commit.c',
  'image/confine.c',
  'image/digest.c',
  'image/entries.c',
  'image/export.c',
  'image/job.c',
  'image/layers.c',
  'image/login.c',
  'image/main.c',
  'image/manage.c',
  'image/manifest.c',
  'image/merge.c',
  'image/pipeline.c',
  'image/pull.c',
  'image/registry.c',
  'image/save.c',
  'image/source.c',
  'image/store.c',
  'image/stream.c',
  'image/unpack.c',
)
image_dependencies = [
  dependency('libarchive'),
  dependency('libcrypto'),
  dependency('libcurl', version: '>= 7.81'),
  dependency('libzstd', version: '>= 1.4.7'),
  dependency('zlib'),
]

sentry_oci_sources = files(
  'oci/arguments.c',
  'oci/bundle.c',
  'oci/checkpoint.c',
  'oci/console.c',
  'oci/create.c',
  'oci/describe.c',
  'oci/descriptors.c',
  'oci/engines.c',
  'oci/exec.c',
  'oci/hooks.c',
  'oci/inspect.c',
  'oci/install.c',
  'oci/lifecycle.c',
  'oci/link_monitor.c',
  'oci/log.c',
  'oci/main.c',
  'oci/mounts.c',
  'oci/pod.c',
  'oci/process.c',
  'oci/proxy.c',
  'oci/proxy_setup.c',
  'oci/ps.c',
  'oci/record.c',
  'oci/relay.c',
  'oci/report.c',
  'oci/request.c',
  'oci/rootfs_view.c',
  'oci/sandbox.c',
  'oci/staging.c',
  'oci/timens.c',
  'oci/tuning.c',
  'oci/update.c',
  'oci/userns.c',
)

sentry_run_sources += files('fatal.c')
sentry_box_sources += files('fatal.c')
sentry_oci_sources += files('fatal.c')

# Static, a program runs wherever it is copied and starts sooner. The sanitisers' libraries are dynamic.
program_link_args = ['-Wl,--wrap=__assert_fail'] + (sanitised ? [] : ['-static-pie'])
