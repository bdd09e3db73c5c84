kernel_sources += files(
  'namespace.c',
)
