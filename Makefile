# The everyday commands. Meson does the building; each target first installs the Debian packages that it lacks.

PREFIX = /usr/local
SANITIZERS = -Db_sanitize=address,undefined -Doptimization=1 -Db_lundef=false
FUZZ_SECONDS = 10
# After "sudo make install", build/ must still be its owner's to write.
GIVE_BACK = [ "$$(id -u)" != 0 ] || chown -Rh --reference=. build

.PHONY: all demo test fuzz lint bench soak install uninstall deb clean
# Targets configure the same build folder, each with its own prefix. Ninja works in parallel anyway.
.NOTPARALLEL:

all: build/build.ninja
	@scripts/packages build
	ninja -C build product

demo: all
	@scripts/packages mpi
	@demo/run

test: all build/sanitized/build.ninja
	@scripts/packages mpi test
	meson setup --reconfigure build -Dunit_tests=enabled
	meson setup --reconfigure build/sanitized -Dunit_tests=enabled
	ninja -C build product meson-test-prereq
	ninja -C build/sanitized product meson-test-prereq
	@tests/run build build/sanitized

fuzz: build/fuzz/build.ninja
	ninja -C build/fuzz fuzzers
	@tests/run-fuzzers build/fuzz $(FUZZ_SECONDS)

lint: all
	@scripts/packages mpi test lint
	@scripts/lint

bench: all
	@scripts/packages mpi test
	@ninja -C build sim inflated
	@python3 -m bench $(SECTIONS)

soak: all
	@scripts/packages mpi test
	@tests/soak $(SOAK)

install: all
	meson setup --reconfigure build --prefix="$$(realpath -ms '$(PREFIX:~/%=$(HOME)/%)')" >/dev/null
	meson install -C build --no-rebuild
	@$(GIVE_BACK)

uninstall:
	ninja -C build uninstall
	@$(GIVE_BACK)

deb: all
	@scripts/packages deb
	@scripts/deb

clean:
	rm -rf build

# Meson finds the sources by their names, so it must look again when one has come or gone.
build/build.ninja: $(shell find src -type d)
	@scripts/packages build
	meson setup $(if $(wildcard $@),--reconfigure) build $(MESON_OPTIONS) $(if $(wildcard $@),>/dev/null)

build/sanitized/build.ninja: | build/build.ninja
	@scripts/packages mpi test
	meson setup build/sanitized $(MESON_OPTIONS) $(SANITIZERS)

build/fuzz/build.ninja: | build/build.ninja
	@scripts/packages fuzz
	CC=clang meson setup build/fuzz $(MESON_OPTIONS) $(SANITIZERS) -Dfuzzers=true
