# For the tests that build tutti with one of scripts/toolchain's.

need_toolchain() {
    local why
    why=$("$ROOT/scripts/toolchain" check "$1" 2>&1) || skip "$why"
}

# in_toolchain NAME COMMAND...
in_toolchain() { "$ROOT/scripts/toolchain" run "$@"; }
