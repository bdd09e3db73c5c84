check = dependency('check')

foreach unit : [
]
  executable(unit, unit + '.c', include_directories: root_include, link_with: kernel, dependencies: check)
endforeach
