subdir('guest')
subdir('unit')
subdir('integration')
