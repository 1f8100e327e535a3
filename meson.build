project('tutti', 'c', version: '0.1.0', license: 'BSD-3-Clause', meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'])

add_project_arguments('-D_GNU_SOURCE', '-DTUTTI_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter', '-Wmissing-prototypes', '-Wformat=2', language: 'c')

pmix = dependency('pmix', version: '>=4.2')
libraries = [
  dependency('threads'),
  dependency('libevent_core'),
  dependency('hwloc', version: '>=2.0'),
  dependency('libprotobuf-c'),
  dependency('jansson'),
  # These are loaded when they are needed: only their headers serve here.
  pmix.partial_dependency(compile_args: true, includes: true),
]
include = include_directories('src')

protoc = find_program('protoc-c')
schemas = run_command('sh', '-c', 'cd src/wire && ls *.proto', check: true).stdout().split()
schema_files = []
outputs = []
foreach schema : schemas
  schema_files += 'src/wire' / schema
  outputs += [schema.replace('.proto', '.pb-c.c'), schema.replace('.proto', '.pb-c.h')]
endforeach
generated = custom_target('schema', input: schema_files, output: outputs,
  command: [protoc, '--c_out=@OUTDIR@', '--proto_path=@CURRENT_SOURCE_DIR@/src/wire', '@INPUT@'])

sources = run_command('sh', '-c', 'ls src/*/*.c | grep -v cli/main.c', check: true).stdout().split()
core = static_library('tutti', sources, generated, include_directories: include, dependencies: libraries)
headers = []
foreach i : range(schemas.length())
  headers += generated[2 * i + 1]
endforeach
tutti_core = declare_dependency(link_with: core, sources: headers, dependencies: libraries,
  include_directories: [include, include_directories('.')])

if import('fs').exists('src/cli/main.c')
  executable('tutti', 'src/cli/main.c', dependencies: tutti_core, export_dynamic: true, install: true,
    build_by_default: true)
endif

cmocka = dependency('cmocka', required: false)
foreach source : run_command('sh', '-c', 'ls tests/unit/*_test.c 2>/dev/null; true', check: true).stdout().split()
  name = import('fs').stem(source)
  test(name, executable(name, source, dependencies: [tutti_core, cmocka], build_by_default: false))
endforeach
