check = dependency('check')

foreach unit : [
  'allowlist',
  'jail',
  'launcher',
  'proc_formats',
  'tree',
]
  executable(unit, unit + '.c', include_directories: root_include, link_with: [launcher, kernel],
    dependencies: check)
endforeach
