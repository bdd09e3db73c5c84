kernel_sources += files(
  'table.c',
)
