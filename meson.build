project('tutti', 'c', version: '0.2.0', license: 'BSD-3-Clause', meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

fs = import('fs')
cc = meson.get_compiler('c')

add_project_arguments('-D_GNU_SOURCE', '-DTUTTI_VERSION="@0@"'.format(meson.project_version()),
  '-Wno-unused-parameter', '-Wmissing-prototypes', '-Wformat=2', '-fstack-protector-strong', language: 'c')

if cc.get_id() == 'gcc' and cc.version().version_compare('<11')
  add_project_arguments('-Wno-missing-field-initializers', language: 'c') # given wrongly for designated initializers
endif
if get_option('b_sanitize') != 'none'
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
  if cc.get_id() == 'gcc'
    # As a shared library beside AddressSanitizer's, UBSan's runtime ignores log_path.
    add_project_link_arguments('-static-libasan', '-static-libubsan', language: 'c')
  endif
endif
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

# Every shared library slows the start, fork and exit of each of tutti's processes. hwloc must be the one that libpmix uses.
static = get_option('static_libraries')
# Each library has the name of its file, by which the build remembers its folder.
linked = {
  'event_core': dependency('libevent_core', version: '>=2.1.8', static: static),
  'hwloc': dependency('hwloc', version: '>=2.0'),
  'protobuf-c': dependency('libprotobuf-c', version: '>=1.3', static: static),
  'jansson': dependency('jansson', version: '>=2.10', static: static),
}
# These are loaded when they are needed, so that a small job does not wait for them. Only their headers serve here.
loaded = {
  'pmix': dependency('pmix', version: '>=4.2', required: get_option('pmix'), method: 'pkg-config'),
  'ssl': dependency('openssl', version: '>=1.1.1', method: 'pkg-config'),
  'dw': dependency('libdw', version: '>=0.170', required: get_option('libdw'), method: 'pkg-config'),
}
# Before glibc 2.34, these are apart from libc.
libraries = [dependency('threads'), cc.find_library('dl'), cc.find_library('rt')]
library_files = []
foreach name, library : linked + loaded
  if library.found()
    libraries += name in linked ? library : library.as_system().partial_dependency(compile_args: true, includes: true)
    library_files += library.get_variable(pkgconfig: 'libdir', default_value: '') / 'lib' + name + '.so'
  endif
endforeach
# A daemon that ssh starts has no LD_LIBRARY_PATH. RPATH, unlike RUNPATH, also serves the libraries' libraries.
library_path = run_command('scripts/library-path', meson.current_build_dir() / 'library-path', library_files,
  check: true).stdout().strip()

has_pmix = loaded['pmix'].found()
has_libdw = loaded['dw'].found()
configure_file(output: 'build_facts.h',
  configuration: {'BUILT_FOR_LIBPMIX': '"@0@"'.format(has_pmix ? loaded['pmix'].version() : '4.2.0')})

schemas = []
outputs = []
foreach schema : ['client', 'debug', 'detach', 'exchange', 'input', 'job', 'msg', 'node', 'supervisor', 'tree']
  schemas += 'src/lib/wire' / schema + '.proto'
  outputs += [schema + '.pb-c.c', schema + '.pb-c.h']
endforeach
# protobuf-c 1.5 has only a plugin for protoc, and some distributions have only protoc-c.
protoc = find_program('protoc-c', 'protoc')
generated = custom_target('schema', input: schemas, output: outputs,
  command: [protoc, '--c_out=@OUTDIR@', '--proto_path=@CURRENT_SOURCE_DIR@/src/lib/wire', '@INPUT@'])
generated_headers = []
foreach i : range(schemas.length())
  generated_headers += generated[2 * i + 1]
endforeach

# The libraries that ranks preload get none of tutti's flags, such as a sanitizer's. crash_hook.h explains the links.
hooks = {'crash': ['crash_hook', 'parameter_files', 'tuning_hook']} + (has_pmix ? {'pmix': ['pmix_hook']} : {})
hook_headers = run_command('sh', '-c', 'ls src/hook/*.h', check: true).stdout().split()
product = []
foreach name, stems : hooks
  inputs = []
  foreach stem : stems
    inputs += 'src/hook' / stem + '.c'
  endforeach
  file = name + '-hook.so'
  link = name + '-hook-fits-libasan.so'
  hook = custom_target(input: inputs, output: file, depend_files: hook_headers,
    command: [cc.cmd_array(), '-std=c11', '-D_GNU_SOURCE', '-O2', '-Wall', get_option('werror') ? '-Werror' : [],
      '-fPIC', '-shared', '-nostdlib', '-fno-stack-protector', '-U_FORTIFY_SOURCE', '-fasynchronous-unwind-tables', '-s',
      '-Wl,-z,now,-z,noexecstack,-Bsymbolic', '-I@CURRENT_SOURCE_DIR@/src',
      name == 'pmix' ? ['-idirafter', loaded['pmix'].get_variable(pkgconfig: 'includedir')] : [], '@INPUT@', '-o', '@OUTPUT@'],
    install: true, install_dir: 'lib/tutti')
  product += [hook, custom_target(output: link, depends: hook, build_by_default: true, command: ['ln', '-sf', file, '@OUTPUT@'])]
  install_symlink(link, install_dir: 'lib/tutti', pointing_to: file)
endforeach

# The Makefile configures again when a directory of sources has changed. Where a library is lacking, one file stands in
# for those that need it.
left_out = ['cli/main.c', 'hook/.*']
left_out += has_pmix ? 'supervisor/pmix/absent.c' : 'supervisor/pmix/.*'
left_out += has_libdw ? 'supervisor/libdw_absent.c' : 'supervisor/(backtrace|libdw|symbols|unwinder).c'
sources = run_command('sh', '-c', 'find src -name "*.c" | grep -vxE "src/($0)" | sort', '|'.join(left_out),
  check: true).stdout().split()
foreach name : has_pmix ? [] : ['absent', 'elf', 'elf_deps', 'proxy/port']
  sources += 'src/supervisor/pmix' / name + '.c'
endforeach
include = include_directories('src', '.')
core = declare_dependency(
  link_with: static_library('tutti', sources, generated, include_directories: include, dependencies: libraries),
  sources: generated_headers, dependencies: libraries, include_directories: include)

exported = 'src/supervisor/pmix/exported.list'
product += executable('tutti', 'src/cli/main.c', dependencies: core, install: true, link_depends: exported,
  build_rpath: library_path, install_rpath: library_path,
  link_args: '-Wl,-z,now,--disable-new-dtags,--dynamic-list=' + meson.current_source_dir() / exported)

executable('inflated', 'src/cli/main.c', 'bench/inflate.c', dependencies: core, build_by_default: false, build_rpath: library_path,
  link_args: '-Wl,--wrap=supervisor_receive,--dynamic-list=' + meson.current_source_dir() / exported)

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

scdoc = find_program('scdoc', required: get_option('man'))
if scdoc.found()
  product += custom_target(input: 'man/tutti.1.scd', output: 'tutti.1', command: scdoc, feed: true,
    capture: true, install: true, install_dir: get_option('mandir') / 'man1')
else
  install_data('man/tutti.1.scd', install_dir: get_option('datadir') / 'doc/tutti/man')
endif
install_subdir('docs', install_dir: get_option('datadir') / 'doc/tutti')
install_subdir('examples', install_dir: get_option('datadir') / 'doc/tutti')
install_data('completions/tutti.bash', rename: 'tutti',
  install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completions/_tutti',
  install_dir: get_option('datadir') / 'zsh' / (get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'))

# Meson's "all" includes the tests.
alias_target('product', product)

summary({
  'Open MPI and PMIx programs': has_pmix ? 'yes' : 'NO: they need libpmix 4.2 or newer, with its headers',
  'Stacks and places of crashes': has_libdw ? 'yes' : 'NO: they need the headers of libdw (elfutils)',
  'Manual page': scdoc.found() ? 'yes' : 'NO: it needs scdoc',
  'Folders of libraries': library_path != '' ? library_path : 'those of the system',
})

# The tests need every library.
if not has_pmix or not has_libdw
  subdir_done()
endif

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
