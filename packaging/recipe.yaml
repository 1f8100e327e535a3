# From a checkout: rattler-build build --recipe packaging/recipe.yaml --channel conda-forge --output-dir /tmp/tutti-conda
package:
  name: tutti
  version: 0.2.0

source:
  path: ..

build:
  number: 0
  skip: not linux
  script:
    - meson setup build-conda --prefix="$PREFIX" -Ddebug=false -Dpmix=enabled -Dlibdw=enabled -Dunit_tests=disabled -Dstatic_libraries=false
    - ninja -C build-conda -j "$CPU_COUNT" product
    - meson install -C build-conda --no-rebuild

requirements:
  build:
    - gcc_${{ target_platform }} 14.*
    - sysroot_${{ target_platform }} 2.28.*
    - meson
    - ninja
    - pkg-config
    - protobuf-c
  host:
    - libevent
    - libhwloc
    - protobuf-c
    - jansson
    - openssl 3.*
    - elfutils
    # libdw.pc asks for these.
    - zlib
    - zstd
    - xz
    - bzip2
    # The package libpmix has no headers. This one does.
    - openmpi 5.0.3.*
  run:
    - libpmix 5.*
    - libhwloc >=2.11
  ignore_run_exports:
    # Any MPI may share the environment, with the hwloc that it wants.
    by_name: [openmpi, mpi, libhwloc]

tests:
  - script:
      - tutti -n 2 true

about:
  summary: Launcher for MPI and other parallel jobs
  license: BSD-3-Clause
  license_file: LICENSE
