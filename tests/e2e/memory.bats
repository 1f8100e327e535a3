# Out-of-memory kills, in a cgroup that each test makes.
# shellcheck disable=SC2016 # Inner shells expand these.

load harness

setup() {
    sandbox_setup
    need root
    local own
    own=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
    if [[ -n $own ]]; then
        [[ -d /sys/fs/cgroup/memory$own ]] || own=
        cgroup=/sys/fs/cgroup/memory$own/tutti-test.$$
    else
        cgroup=/sys/fs/cgroup/tutti-test.$$
    fi
    mkdir "$cgroup" 2>/dev/null || skip "cannot make a cgroup"
    if [[ -e $cgroup/memory.max ]]; then
        echo 128M >"$cgroup/memory.max"
        [[ ! -e $cgroup/memory.swap.max ]] || echo 0 >"$cgroup/memory.swap.max"
    elif [[ -e $cgroup/memory.limit_in_bytes ]]; then
        echo 128M >"$cgroup/memory.limit_in_bytes"
        echo 0 >"$cgroup/memory.swappiness"
    else
        skip "there is no memory controller"
    fi
    confined=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$cgroup")
    hog='dd if=/dev/zero of=/dev/null bs=512M count=1'
}

teardown() {
    kill_processes
    [[ ! -d ${cgroup-} ]] || eventually rmdir "$cgroup" 2>/dev/null
    sandbox_teardown
}

# Runs a command for which the kernel's log cannot be read, as is usual for a user.
without_log=(unshare --mount sh -c '[ ! -e /dev/kmsg ] || mount --bind /dev/null /dev/kmsg; exec "$@"' -)

names_the_limit() {
    capture "$@" "${confined[@]}" tutti -n 2 --report report.json sh -c "[ \$TUTTI_RANK = 0 ] && exec sleep 60; exec $hog"
    assert_status 137
    assert_says_once 'rank 1 .*out of memory \(limit 128(\.0)? MiB\)'
    assert_json report.json .cause.kind out-of-memory
}

@test "a rank that runs out of memory is named, with the limit" {
    names_the_limit
}

@test "the cgroup's count is evidence enough" {
    names_the_limit "${without_log[@]}"
}

@test "a program that runs out of memory behind a script is named too" {
    capture "${confined[@]}" tutti -n 1 sh -c "$hog; exit \$?"
    assert_status 137
    assert_says 'out of memory'
}

@test "a kill from before the job explains no SIGKILL" {
    capture "${without_log[@]}" "${confined[@]}" sh -c "$hog; exec tutti -n 1 sh -c 'kill -KILL \$\$'"
    assert_status 137
    assert_says SIGKILL
    refute_says 'memory'
}

@test "a daemon that the kernel picks is named, with the limit" {
    background "${confined[@]}" tutti -n 4 sh -c 'echo "ready $$"; until [ -e go ]; do sleep 0.05; done
        exec dd if=/dev/zero of=/dev/null bs=48M count=10000'
    await_ready 4
    echo 1000 >"/proc/$(parent "${ready[0]}")/oom_score_adj"
    touch go
    finish
    assert_status 125
    assert_says 'daemon .*out of memory \(limit 128(\.0)? MiB\)'
    assert_clean
}
