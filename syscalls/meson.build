kernel_sources += files(
  'iovec.c',
  'table.c',
)
