# The HTTP helper is a program of its own, which the launcher carries as data. Debian has llhttp as source.
llhttp_include = include_directories('/usr/share/include/llhttp', is_system: true)
llhttp_sources = files('/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c')
llhttp_args = ['-w', '-DLLHTTP_STRICT_MODE=1']
http_dependencies = [
  dependency('openssl', version: '>= 3.0', static: true),
  dependency('libnghttp2', static: true),
  dependency('zlib', static: true),
]

# All but its main and what it shares with the launcher.
http_sources = files(
  'authority.c',
  'body.c',
  'connection.c',
  'exchange.c',
  'http1.c',
  'http1_parser.c',
  'http2.c',
  'peer.c',
  'queue.c',
  'request.c',
  'scrub.c',
  'settings.c',
  'socks.c',
  'trust.c',
  'tunnel.c',
  'websocket.c',
)
http_shared_sources = files(
  '../../common/address.c',
  '../../common/policy/network.c',
  '../../hostfilter/enforce.c',
  '../alloc.c',
  '../escape.c',
  '../network/network.c',
  '../say.c',
  'channel.c',
  'rule.c',
)

# It is static and has its own allowlist, so no build gives it a sanitiser.
plain = ['b_sanitize=none']
plain_args = ['-fno-sanitize=all', '-ffunction-sections']
llhttp = static_library('llhttp', llhttp_sources, include_directories: llhttp_include,
  c_args: [plain_args, llhttp_args], override_options: plain)
http_link_args = ['-static-pie', '-s', '-Wl,--gc-sections']
foreach function : ['dlopen', 'getaddrinfo', 'gethostbyname']
  http_link_args += '-Wl,--wrap=@0@,--defsym=__wrap_@0@=not_linked'.format(function)
endforeach
sentry_http = executable('sentry-http', 'main.c', http_sources, http_shared_sources, allowlist_programs,
  include_directories: [root_include, llhttp_include], link_with: llhttp, dependencies: http_dependencies,
  c_args: plain_args, link_args: http_link_args, override_options: plain)

http_image = custom_target('http-image',
  input: 'image.S',
  output: 'http-image.o',
  depends: sentry_http,
  command: [cc.cmd_array(), '-c', '@INPUT@', '-o', '@OUTPUT@'])
host_sources += http_image

if get_option('tests') # with the build's sanitisers
  http_for_tests = declare_dependency(include_directories: llhttp_include, dependencies: http_dependencies,
    link_with: static_library('http', http_sources, include_directories: [root_include, llhttp_include],
      link_with: static_library('llhttp-for-tests', llhttp_sources, include_directories: llhttp_include,
        c_args: llhttp_args)))
endif
