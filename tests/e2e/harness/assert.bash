# Assertions about the job that ended last. Patterns are extended regular expressions, matched line by line.

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

assert_equal() { [[ $1 == "$2" ]] || fail "expected: $2" "     got: $1"; }

assert_status() { [[ $status == "$1" ]] || fail "the status is $status, not $1"; }

assert_output() { assert_equal "$output" "$1"; }

# assert_lines LINE...: standard output has exactly these lines, in any order.
assert_lines() { assert_equal "$(sort <<<"$output")" "$(printf '%s\n' "$@" | sort)"; }

# assert_matches TEXT PATTERN...
assert_matches() {
    local pattern
    for pattern in "${@:2}"; do
        grep -qE -- "$pattern" <<<"$1" || fail "nothing matches /$pattern/ in:" "${1:0:2000}" || return
    done
}

# refute_matches TEXT PATTERN...
refute_matches() {
    local pattern found
    for pattern in "${@:2}"; do
        ! found=$(grep -E -m3 -- "$pattern" <<<"$1") || fail "/$pattern/ must not match, but:" "$found" || return
    done
}

assert_prints() { assert_matches "$output" "$@"; }
refute_prints() { refute_matches "$output" "$@"; }
assert_says() { assert_matches "$stderr" "$@"; }
refute_says() { refute_matches "$stderr" "$@"; }

assert_says_once() {
    local count
    count=$(grep -cE -- "$1" <<<"$stderr") || true
    ((count == 1)) || fail "/$1/ matches $count lines of standard error, not 1"
}

assert_silent() { [[ -z $stderr ]] || fail "standard error is not empty"; }

# A test program prints one PASS line for a whole job, so N jobs of size 1 fail this.
assert_passes() {
    assert_status 0 || return
    [[ $(grep -c PASS <<<"$output") == 1 ]] || fail "there is not exactly one PASS line"
}

# assert_json FILE FILTER VALUE: jq prints VALUE, strings bare and the rest compact.
assert_json() { assert_equal "$(jq -cr "$2" "$1")" "$3"; }

# within SECONDS COMMAND...: repeats COMMAND until it succeeds.
within() {
    local deadline=$((${EPOCHREALTIME/./} + $1 * 1000000))
    until "${@:2}"; do
        ((${EPOCHREALTIME/./} < deadline)) || fail "not within $1 s: ${*:2}" || return
        sleep 0.03
    done
}

eventually() { within 20 "$@"; }

# gone PID: the process has ended.
gone() { [[ $(ps -o stat= -p "$1") != [^Z]* ]]; }

stopped() { [[ $(ps -o stat= -p "$1") == T* ]]; }
running() { [[ $(ps -o stat= -p "$1") == [RSD]* ]]; }
