project('tutti', 'c', version: '0.2.0', license: 'BSD-3-Clause', meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

fs = import('fs')

add_project_arguments('-D_GNU_SOURCE', '-DTUTTI_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter', '-Wmissing-prototypes', '-Wformat=2', '-fstack-protector-strong', language: 'c')

if get_option('b_sanitize') != 'none'
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
  if meson.get_compiler('c').get_id() == 'gcc'
    # As a shared library beside AddressSanitizer's, UBSan's runtime ignores log_path.
    add_project_link_arguments('-static-libasan', '-static-libubsan', language: 'c')
  endif
endif
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

libraries = [
  dependency('threads'),
  dependency('libevent_core'),
  dependency('hwloc', version: '>=2.0'),
  dependency('libprotobuf-c'),
  dependency('jansson'),
]
# These are loaded when they are needed, so that a small job does not wait for them. Only their headers serve here.
foreach name, version : {'pmix': '>=4.2', 'openssl': '>=3.0', 'libdw': '>=0.170'}
  libraries += dependency(name, version: version, include_type: 'system').partial_dependency(compile_args: true, includes: true)
endforeach

schemas = []
outputs = []
foreach schema : ['client', 'debug', 'detach', 'exchange', 'input', 'job', 'msg', 'node', 'supervisor', 'tree']
  schemas += 'src/lib/wire' / schema + '.proto'
  outputs += [schema + '.pb-c.c', schema + '.pb-c.h']
endforeach
generated = custom_target('schema', input: schemas, output: outputs,
  command: [find_program('protoc-c'), '--c_out=@OUTDIR@', '--proto_path=@CURRENT_SOURCE_DIR@/src/lib/wire', '@INPUT@'])
generated_headers = []
foreach i : range(schemas.length())
  generated_headers += generated[2 * i + 1]
endforeach

# The library that ranks preload lies in tutti as an array. It gets none of tutti's flags, such as a sanitizer's.
crash_hook = custom_target(input: 'src/hook/crash_hook.c', output: 'crash_hook.so', depend_files: 'src/hook/crash_hook.h',
  command: [meson.get_compiler('c').cmd_array(), '-std=c11', '-D_GNU_SOURCE', '-O2', '-Wall', get_option('werror') ? '-Werror' : [],
    '-fPIC', '-shared', '-nostdlib', '-fno-stack-protector', '-fasynchronous-unwind-tables', '-s',
    '-Wl,-z,now,-z,noexecstack,-Bsymbolic', '-I@CURRENT_SOURCE_DIR@/src', '@INPUT@', '-o', '@OUTPUT@'])
crash_hook_image = custom_target(input: crash_hook, output: 'crash_hook_image.c', capture: true,
  command: [find_program('scripts/embed'), 'crash_hook', '@INPUT@'])

# The Makefile configures again when a directory of sources has changed.
sources = run_command('sh', '-c', 'find src -name "*.c" ! -path src/cli/main.c ! -path "src/hook/*" | sort', check: true).stdout().split()
include = include_directories('src', '.')
core = declare_dependency(
  link_with: static_library('tutti', sources, generated, crash_hook_image, include_directories: include, dependencies: libraries),
  sources: generated_headers, dependencies: libraries, include_directories: include)

exported = 'src/supervisor/pmix/exported.list'
product = [executable('tutti', 'src/cli/main.c', dependencies: core, install: true, link_depends: exported,
  link_args: '-Wl,-z,now,--dynamic-list=' + meson.current_source_dir() / exported)]

# A folder of commands for each dialect, for users to put on PATH. tutti takes its dialect from the names in the chain
# of links, so Hydra's mpirun and mpiexec lead through mpiexec.hydra.
dialects = {
  'openmpi': {'direct': ['mpirun', 'mpiexec', 'orterun', 'prterun', 'prte', 'prun', 'pterm', 'prte_info'], 'via': []},
  'hydra': {'direct': ['mpiexec.hydra', 'mpirun.mpich', 'mpiexec.mpich'], 'via': ['mpirun', 'mpiexec']},
  'torch': {'direct': ['torchrun'], 'via': []},
}
foreach dialect, names : dialects
  script = ['mkdir -p ' + dialect]
  foreach name : names['direct'] + names['via']
    via = name in names['via']
    script += 'ln -sf @0@ @1@/@2@'.format(via ? names['direct'][0] : '../tutti', dialect, name)
    install_symlink(name, install_dir: 'lib/tutti' / dialect,
      pointing_to: via ? names['direct'][0] : '../../..' / get_option('bindir') / 'tutti')
  endforeach
  product += custom_target(output: dialect, command: ['sh', '-c', ' && '.join(script)], build_by_default: true)
endforeach

product += custom_target(input: 'man/tutti.1.scd', output: 'tutti.1', command: find_program('scdoc'), feed: true,
  capture: true, install: true, install_dir: get_option('mandir') / 'man1')
install_subdir('docs', install_dir: get_option('datadir') / 'doc/tutti')
install_subdir('examples', install_dir: get_option('datadir') / 'doc/tutti')
install_data('completions/tutti.bash', rename: 'tutti',
  install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completions/_tutti',
  install_dir: get_option('datadir') / 'zsh' / (get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'))

# Meson's "all" includes the tests.
alias_target('product', product)

# Tests are found by their names, so that none can be forgotten; `make test` looks again each time.
cmocka = dependency('cmocka', required: get_option('unit_tests'), disabler: true)
support = run_command('sh', '-c', 'ls tests/unit/*.c | grep -v _test.c', check: true).stdout().split()
unit_support = static_library('unit_support', support, 'src/lib/base/mem.c', dependencies: [core, cmocka], build_by_default: false)
foreach source : run_command('sh', '-c', 'ls tests/unit/*_test.c', check: true).stdout().split()
  name = fs.stem(source)
  test(name, executable(name, source, link_with: unit_support, dependencies: [core, cmocka], build_by_default: false))
endforeach

simulator = run_command('sh', '-c', 'ls tests/sim/*.c', check: true).stdout().split()
sim = executable('sim', simulator, dependencies: core, build_by_default: false)
test('sim', sim, timeout: 300)
# The first has a fence of many frames, and the second one that is too large to collect.
foreach hosts : ['400', '1000']
  test('sim scale ' + hosts, sim, args: ['scale', hosts], timeout: 300)
endforeach

fuzz_targets = run_command('sh', '-c', 'ls tests/fuzz/*_fuzz.c', check: true).stdout().split()
if get_option('fuzzers')
  fuzzers = []
  foreach source : fuzz_targets
    fuzzers += executable(fs.stem(source), source, dependencies: core, link_args: '-fsanitize=fuzzer')
  endforeach
  alias_target('fuzzers', fuzzers)
else
  # Compiled all the same, so that a change that breaks one is noticed without clang.
  static_library('fuzz_targets', fuzz_targets, dependencies: core)
endif
