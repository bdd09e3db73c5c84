# Programs that the integration tests run.
executable('without', 'without.c', dependencies: dependency('libseccomp'))
