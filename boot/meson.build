kernel_sources += files(
  'boot.c',
  'confine.c',
  'container.c',
  'control.c',
  'copy_up.c',
  'deferred.c',
  'dns_relay.c',
  'host_sockets.c',
  'interfaces.c',
  'process.c',
  'server.c',
  'socket_proxy.c',
)
