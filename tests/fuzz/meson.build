# For each target: the kinds of support that it needs.
targets = {
  'box': [],
  'box_records': [],
  'changes': ['command', 'machine'],
  'config': ['command', 'json'],
  'dns': [],
  'elf': ['machine'],
  'http': [],
  'image_index': ['image'],
  'image_unpack': ['image'],
  'launcher': ['command'],
  'ldisc': [],
  'mcp': ['command', 'json'],
  'netlink': ['machine', 'link'],
  'packets': ['machine', 'link'],
  'paths': ['machine'],
  'profile': ['command', 'json'],
  'record': ['command'],
  'server_name': [],
  'starts': ['machine'],
  'stub': [],
  'syscalls': ['machine', 'scripts'],
  'tcp': ['machine', 'link'],
}
own_wraps = {'box': ['launcher_halt', 'publish_open'],
  'config': ['stat'], 'launcher': ['connect', 'kill'], 'stub': ['handoff_to_guest']}

# For each of those: its sources, and the functions whose calls it takes.
support = {
  'always': [['harness/fuzz.c', 'harness/scratch.c'], []],
  'command': [['harness/command.c'], ['exit']],
  'image': [['harness/image_walk.c'], []],
  'json': [['harness/json_mutator.c'], []],
  'link': [['machine/link.c'], []],
  'machine': [
    ['machine/host.c', 'machine/machine.c', 'machine/memory.c', 'machine/platform.c', 'machine/stack_x86_64.c',
      'machine/threads.c'],
    ['calloc', 'clock_gettime', 'pthread_create', 'realloc', 'syscall'],
  ],
  'scripts': [['machine/mutator.c', 'machine/script.c'], []],
}

# Every build compiles them, so that none falls behind the kernel. Their own branches would distract a fuzzer.
fuzzing = get_option('fuzzers')
libraries = {}
foreach name, parts : support
  libraries += {name: static_library(name, parts[0], include_directories: root_include,
    c_args: fuzzing and name != 'link' ? '-fno-sanitize=fuzzer-no-link' : [])}
endforeach
# A "multiple definition" here means that machine/platform.c lacks a function of platform/platform.h.
shared_module('machine-check', link_whole: libraries['machine'], link_with: kernel, build_by_default: not sanitised)
if fuzzing
  commands = [
    static_library('oci', objects: sentry_oci.extract_all_objects(recursive: false)),
    static_library('image-tool', objects: sentry_image.extract_all_objects(recursive: false)),
    static_library('run', objects: sentry_run.extract_all_objects(recursive: false)),
    static_library('box-server', objects: sentry_box.extract_objects(box_server_sources)),
    static_library('mcp-server', interpreter_object, objects: sentry_box.extract_objects(mcp_sources, rpc_sources)),
  ]
endif

foreach name, needs : targets
  whole = []
  wraps = own_wraps.get(name, [])
  foreach need : ['always'] + needs
    whole += libraries[need]
    wraps += support[need][1]
  endforeach
  link_args = ['-fsanitize=fuzzer']
  foreach function : wraps
    link_args += '-Wl,--wrap=' + function
  endforeach
  own_libraries = name == 'http' ? http_for_tests : []
  if fuzzing
    executable(name, name + '.c', include_directories: root_include, link_whole: whole,
      link_with: [name == 'http' ? [] : commands, program_libraries], link_args: link_args,
      dependencies: [own_libraries, jansson, dependency('libseccomp'), resolv,
        name == 'image_unpack' ? image_dependencies : []])
  else
    static_library('fuzz-' + name, name + '.c', include_directories: root_include, dependencies: own_libraries)
  endif
endforeach
