# Lets a test be skipped from two places where Bats' own skip fails: setup_file, and a subshell such as $(program ...).

eval "original_$(declare -f skip)"

in_setup_file() { [[ " ${FUNCNAME[*]} " == *" setup_file "* ]]; }

# skip REASON: skips the test or, from setup_file, all tests of the file.
skip() {
    if ((BASHPID != $$)); then
        echo "${1-}" >"$BATS_RUN_TMPDIR/skip.$$"
        kill -USR1 $$
        exit 0
    elif in_setup_file; then
        export SKIP_FILE_REASON=${1:-the file is skipped}
        # Bats 1.8 takes an exit for a failure. This returns from each function in turn, up to setup_file itself.
        trap 'if in_setup_file; then return 0; else trap - DEBUG; fi' DEBUG
    else
        original_skip "$@"
    fi
}

trap 'skip "$(<"$BATS_RUN_TMPDIR/skip.$$")"' USR1

# For the start of setup. The file's teardown is left out, since it may rely on what setup_file never made.
skip_with_file() {
    [[ -n ${SKIP_FILE_REASON-} ]] || return 0
    # shellcheck disable=SC2317 # Bats calls it.
    teardown() { :; }
    skip "$SKIP_FILE_REASON"
}
