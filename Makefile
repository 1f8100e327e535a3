# The everyday commands. Meson does the building; on Debian, each target first installs the packages
# that it lacks. docs/install.md has the other systems.

PREFIX = /usr/local
# conda's pkg-config would take it for conda's own.
unexport PREFIX
SANITIZERS = -Db_sanitize=address,undefined -Doptimization=1 -Db_lundef=false
FUZZ_SECONDS = 10
# After "sudo make install", build/ must still be its owner's to write.
GIVE_BACK = [ "$$(id -u)" != 0 ] || chown -Rh --reference=. build

.PHONY: all demo test fuzz lint bench soak install uninstall deb dist-binary clean
# Targets configure the same build folder, each with its own prefix. Ninja works in parallel anyway.
.NOTPARALLEL:

all: build/build.ninja
	ninja -C build product

demo: packages-build+mpi all
	@demo/run

test: packages-build+mpi+test all build/sanitized/build.ninja
	meson setup --reconfigure build -Dunit_tests=enabled
	meson setup --reconfigure build/sanitized -Dunit_tests=enabled
	ninja -C build product meson-test-prereq
	ninja -C build/sanitized product meson-test-prereq
	@tests/run build build/sanitized

fuzz: packages-build+fuzz build/fuzz/build.ninja
	ninja -C build/fuzz fuzzers
	@tests/run-fuzzers build/fuzz $(FUZZ_SECONDS)

lint: packages-build+mpi+test+lint all
	@scripts/lint

bench: packages-build+mpi+test all
	@ninja -C build sim inflated
	@python3 -m bench $(SECTIONS)

soak: packages-build+mpi+test all
	@tests/soak $(SOAK)

install: all
	scripts/quietly meson setup --reconfigure build --prefix="$$(realpath -ms '$(PREFIX:~/%=$(HOME)/%)')"
	meson install -C build --no-rebuild
	@$(GIVE_BACK)

uninstall:
	ninja -C build uninstall
	@$(GIVE_BACK)

deb: packages-build+deb all
	@scripts/deb

dist-binary:
	@scripts/dist-binary

clean:
	rm -rf build

packages-%:
	@scripts/packages $(subst +, ,$*)

# Meson must look again when a source has come or gone, since it finds them by their names, or when a package has.
build/build.ninja: $(shell find src -type d) $(wildcard /var/lib/dpkg/status)
	@$(if $(wildcard $@),,scripts/can-build || scripts/packages build)
	$(if $(wildcard $@),scripts/quietly meson setup --reconfigure,meson setup) build $(MESON_OPTIONS)

build/sanitized/build.ninja: | build/build.ninja
	meson setup build/sanitized $(MESON_OPTIONS) $(SANITIZERS)

build/fuzz/build.ninja: | build/build.ninja
	CC=clang meson setup build/fuzz $(MESON_OPTIONS) $(SANITIZERS) -Dfuzzers=true
