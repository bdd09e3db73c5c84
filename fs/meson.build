kernel_sources += files(
  'pseudo.c',
)
