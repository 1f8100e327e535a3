# What every end-to-end test file loads. tests/README.md describes the functions.

bats_require_minimum_version 1.8.0

ROOT=$(realpath "$BATS_TEST_DIRNAME/../..")
TUTTI=$(realpath -m "${TUTTI:-$ROOT/build/tutti}")
export TUTTI

load "$ROOT"/tests/e2e/harness/assert
load "$ROOT"/tests/e2e/harness/cluster
load "$ROOT"/tests/e2e/harness/jobs
load "$ROOT"/tests/e2e/harness/sandbox
load "$ROOT"/tests/e2e/harness/skip
load "$ROOT"/tests/e2e/harness/terminal

# A file that defines one of these four calls the sandbox's function from it.
setup_file() { sandbox_setup_file; }
teardown_file() { sandbox_teardown_file; }
setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

# need WHAT...: skips the test, or in setup_file the file, unless each library, command or privilege is there.
need() {
    local what why
    for what; do
        case $what in
        ompi[45] | ompi41 | mpich[345] | intel | mvapich | pmix[456] | pmi2 | plain | torch | slurm24)
            why=$("$ROOT/tests/libraries" check "$what" 2>&1) || skip "$why" ;;
        root) ((EUID == 0)) || skip "needs root" ;;
        *) PATH=$PATH:/usr/sbin:/sbin command -v "$what" >/dev/null || skip "$what is not installed" ;;
        esac
    done
}

# program NAME [LIBRARY]: prints the path of tests/programs/NAME.c, built against LIBRARY, or skips without it.
program() { need "${2:-plain}" && "$ROOT/tests/libraries" build "$1" "${2:-plain}"; }

# prefix LIBRARY: prints the folder that holds the bin and lib of ompi5, mpich5, pmix5 or pmix6, or skips.
prefix() { need "$1" && "$ROOT/tests/libraries" prefix "$1"; }

# without_sanitizers: has the test use the plain build, since the sanitizers change memory use and symbols.
without_sanitizers() {
    ! grep -qa __asan_init "$TUTTI" || TUTTI=$ROOT/build/tutti PATH=$ROOT/build:$PATH
}
