subdir('guest')
subdir('unit')
