kernel_sources += files(
)
