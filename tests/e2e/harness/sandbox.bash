# Gives each test its own folders and a time limit, and finds what it leaves behind.

# The folder is directly under /tmp because the path of a socket is limited to 107 bytes.
sandbox_setup_file() {
    FILE_SANDBOX=$(mktemp -d /tmp/tutti-test.XXXXXX)
    chmod 755 "$FILE_SANDBOX"
    mkdir -m 1777 "$FILE_SANDBOX/sanitizer"
    local log=log_path=$FILE_SANDBOX/sanitizer/report
    export FILE_SANDBOX ASAN_OPTIONS=$log UBSAN_OPTIONS=$log:print_stacktrace=1
    export LSAN_OPTIONS=suppressions=$FILE_SANDBOX/leaks.supp:print_suppressions=0
    cp "$ROOT/tests/leaks.supp" "$FILE_SANDBOX"
    export PATH=${TUTTI%/*}:$PATH LC_ALL=C.UTF-8
    unset "${!SLURM_@}" "${!PBS_@}" "${!LSB_@}" "${!PMI@}" PE_HOSTFILE TUTTI_DIALECT CLUSTER_DIR
}

sandbox_teardown_file() {
    cluster_down "$FILE_SANDBOX"
    rm -rf "$FILE_SANDBOX"
}

sandbox_setup() {
    skip_with_file
    SANDBOX=$FILE_SANDBOX/$BATS_TEST_NUMBER
    export TMPDIR=$SANDBOX/tmp TUTTI_STATE_DIR=$SANDBOX/state TEST_MARK=$SANDBOX TUTTI_LOG_DIR=$SANDBOX/logs
    mkdir -p "$SANDBOX/jobs"
    mkdir -m 1777 "$TMPDIR" "$TUTTI_STATE_DIR" "$SANDBOX/work"
    cd "$SANDBOX/work" || return
    exec </dev/null
    time_limit 60
}

sandbox_teardown() {
    kill "$watchdog" 2>/dev/null || true
    [[ -n $BATS_TEST_COMPLETED ]] || show_jobs
    kill_processes
    cluster_down "$SANDBOX"
    [[ ! -d $FILE_SANDBOX/cluster ]] || CLUSTER_DIR=$FILE_SANDBOX/cluster cluster tidy
    [[ -z ${TEST_OWN_SHM-} ]] || find /dev/shm -mindepth 1 -delete
    cd / && rm -rf "$SANDBOX"
    assert_no_sanitizer_report
}

# time_limit SECONDS: fails the test if it still runs that long from now.
time_limit() {
    [[ -z ${watchdog-} ]] || kill "$watchdog"
    trap 'exit 1' ABRT
    (
        read -rt "$1" <> <(:) || true
        echo "the test ran past its limit of $1 s, with these processes:"
        processes
        kill -ABRT $$
        kill_processes
    ) 3>&- 4>&- &
    watchdog=$!
    disown
}

# Prints the pids of the live processes that descend from this test, by a mark in their environment.
marked_pids() {
    TEST_MARK='' grep -lsxzF "TEST_MARK=$SANDBOX" /proc/[0-9]*/environ | TEST_MARK='' cut -d/ -f3
}

# Prints "PID STATE COMMAND" for each of the test's live processes, on all hosts.
processes() {
    local pids
    {
        pids=$(marked_pids)
        [[ -z $pids ]] || ps -ww -o pid=,stat=,args= -p "${pids//$'\n'/,}" || true
        [[ -z ${CLUSTER_DIR-} ]] || cluster procs
    } | TEST_MARK='' awk '$2 !~ /^Z/ && !seen[$1]++'
}

kill_processes() {
    local pids _
    for _ in {1..50}; do
        mapfile -t pids < <(marked_pids)
        ((${#pids[@]})) || return 0
        kill -KILL "${pids[@]}" 2>/dev/null || true
    done
}

# Prints processes, shared-memory files and temporary files. Each user's folder of job records may stay.
leftovers() {
    processes
    {
        find "$TMPDIR" "$TUTTI_STATE_DIR" ${TEST_OWN_SHM:+/dev/shm} -mindepth 1 -maxdepth 1
        [[ -z ${CLUSTER_DIR-} ]] || cluster files
    } | grep -vE '/tutti-[0-9]+$' || true
}

nothing_is_left() { [[ -z $(leftovers) ]]; }

assert_clean() { within 10 nothing_is_left 2>/dev/null || fail "left behind:" "$(leftovers)"; }

# A process that is killed while LeakSanitizer inspects it leaves a complaint, which is no finding.
assert_no_sanitizer_report() {
    local report found=0
    for report in "$FILE_SANDBOX"/sanitizer/*; do
        [[ -e $report ]] || continue
        if grep -qE 'ERROR: |runtime error: ' "$report"; then
            head -n 60 "$report"
            found=1
        fi
        rm -f "$report"
    done
    ((found == 0)) || fail "a sanitizer found a fault"
}
