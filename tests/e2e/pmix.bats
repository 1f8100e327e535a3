#!/usr/bin/env bats
# What a raw PMIx program gets, on each libpmix, with ranks that share a host and ranks that do not.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 0
}

HOSTS=(--launcher local -H "a:2,b:2")

serves_job_data() {
    need "$1"
    app=$(program pmix_jobdata "$1")
    launch "${HOSTS[@]}" -n 2 "$app" : -n 2 "$app"
    assert_passes
    assert_says_once 'logged by rank 3'
    assert_equal "$(find . -name 'scratch.*')" ""
    assert_clean
}
@test "libpmix 4: job data, late values, logs, signals and clean-up" { serves_job_data pmix4; }
@test "libpmix 5: job data, late values, logs, signals and clean-up" { serves_job_data pmix5; }
@test "libpmix 6: job data, late values, logs, signals and clean-up" { serves_job_data pmix6; }

# serves_groups LIBRARY OPTION...
serves_groups() {
    need "$1"
    app=$(program pmix_groups "$1")
    launch "${HOSTS[@]}" "${@:2}" -n 2 --pset left "$app" 4 : -n 2 --pset right "$app" 4
    assert_passes
    assert_silent
}
@test "libpmix 4: groups, context ids, process sets and queries" { serves_groups pmix4; }
@test "libpmix 5: groups, context ids, process sets and queries" { serves_groups pmix5; }
@test "libpmix 6: groups, context ids, process sets and queries" { serves_groups pmix6; }

@test "libpmix 4 has groups when libpmix 5 serves" {
    need pmix5
    serves_groups pmix4 --libpmix "$(prefix pmix5)/lib/libpmix.so.2"
}

times_out() {
    need "$1"
    launch "${HOSTS[@]}" "$(program pmix_collectives "$1")" timeout 4
    assert_passes
    assert_silent
}
@test "libpmix 4: collectives time out, and the next ones work" { times_out pmix4; }
@test "libpmix 5: collectives time out, and the next ones work" { times_out pmix5; }

fails_the_late() {
    need "$1"
    launch --launcher local -H "$2" "$(program pmix_collectives "$1")" late 4
    assert_passes
    assert_silent
}
@test "a collective that has timed out fails for a late host too" { fails_the_late pmix4 a:3,b:1; }
@test "a collective that has timed out fails for a late rank beside a timely one" { fails_the_late pmix5 a:2,b:2; }

@test "a fence that collects too much fails on every host, says why, and the next one works" {
    need pmix4
    time_limit 120
    launch --launcher local -H a:1,b:1,c:1 "$(program pmix_huge_fence pmix4)" 3
    assert_passes
    assert_says_once 'fence fails on all ranks.*512'
}

outlives_a_member() {
    need "$1"
    start --name lossy --recoverable "${HOSTS[@]}" "$(program pmix_collectives "$1")" dies 4
    await_ready 1
    all_wait() { on head tutti ps lossy | grep -q '3 of 4 ranks; missing rank 3 on b'; }
    eventually all_wait
    kill -KILL "${ready[0]}"
    finish
    assert_passes
    refute_says FAIL
}
@test "libpmix 4: a death fails the collectives that wait, and later ones complete" { outlives_a_member pmix4; }
@test "libpmix 5: a death fails the collectives that wait, and later ones complete" { outlives_a_member pmix5; }
@test "libpmix 6: a death fails the collectives that wait, and later ones complete" { outlives_a_member pmix6; }

@test "a rank that is lost before anybody has initialized is announced, and not waited for" {
    need pmix4 pmix6
    for library in pmix4 pmix6; do
        launch --recoverable "${HOSTS[@]}" "$(program pmix_collectives "$library")" never-starts 4
        assert_passes
        refute_says FAIL
    done
}

@test "no collective succeeds, or hangs, without a rank that has finalized and left" {
    need pmix4
    launch -n 3 "$(program pmix_collectives pmix4)" leaves 3
    assert_passes
    refute_says FAIL
    launch "${HOSTS[@]}" "$(program pmix_collectives pmix4)" leaves 4
    assert_passes
    refute_says FAIL
}

@test "the program's libpmix serves unasked, and --libpmix does behind a script" {
    need pmix5
    app=$(program pmix_groups pmix5)
    library=$(prefix pmix5)/lib/libpmix.so.2
    launch -n 1 printenv PMIX_VERSION : -n 1 "$(program pmix_fence pmix5)"
    assert_prints '^5\.'
    launch --libpmix "$library" -n 1 --pset left env "$app" 2 : -n 1 --pset right env "$app" 2
    assert_passes
    capture tutti doctor "$app"
    assert_prints "5\.[0-9.]+ \($library\)"
}

@test "an untested libpmix runs with its bytes unread, and the job is told once what it lacks" {
    need pmix6
    local lib version
    lib=$(prefix pmix6)/lib
    version=$(grep -aoE -m1 'OpenPMIx 6\.[0-9]\.[0-9]' "$lib/libpmix.so.2" | head -n 1)
    version=${version#* }
    LC_ALL=C sed "s/${version//./\\.}/6.9.9/g" "$lib/libpmix.so.2" >libpmix.so.2
    LD_LIBRARY_PATH=$PWD:$lib launch "${HOSTS[@]}" "$(program pmix_fence pmix6)"
    assert_passes
    assert_says_once 'is served by libpmix 6\.9\.9.*not tested'
    assert_says 'cannot name the rank'
}

@test "the executable exports no function but accept and MPIR_Breakpoint" {
    need nm
    without_sanitizers
    assert_equal "$(nm -D --defined-only "$TUTTI" | awk '$2 == "T" { print $3 }' | sort | xargs)" 'MPIR_Breakpoint accept'
}

@test "a --libpmix that is no libpmix is refused by name" {
    echo text >fake.so
    launch --libpmix "$PWD/fake.so" -n 2 true
    assert_status 125
    assert_says_once 'fake.so.*not a libpmix'
}

@test "Open MPI's parameters are the user's first, and an inner job gets its own" {
    launch -n 1 -x OMPI_MCA_btl_sm_backing_directory=/mine sh -c \
        'printenv OMPI_MCA_osc_sm_backing_directory; tutti -n 1 printenv OMPI_MCA_osc_sm_backing_directory OMPI_MCA_btl_sm_backing_directory'
    assert_status 0
    assert_matches "${lines[1]}" '^/dev/shm/'
    [[ ${lines[0]} != "${lines[1]}" ]] || fail "the inner job shares the outer one's directory"
    assert_equal "${lines[2]}" /mine
}

@test "garbage, silence and a wrong name on the PMIx port get nothing and harm nothing" {
    need pmix4
    cat >rank <<'END'
port=${PMIX_SERVER_URI4##*:}
exec 7<>"/dev/tcp/127.0.0.1/$port" 8<>"/dev/tcp/127.0.0.1/$port"
head -c 100 /dev/zero | tr '\0' '\377' >&8
[[ -z $(cat <&8 2>/dev/null) ]] || exit 9
PMIX_NAMESPACE=guess "$1" 2>/dev/null && exit 8
exec "$1"
END
    launch -n 2 bash rank "$(program pmix_fence pmix4)"
    assert_passes
}

@test "another user's connection to the PMIx port is closed at once" {
    need setpriv
    launch -n 1 bash -c 'setpriv --reuid 65534 --regid 65534 --clear-groups bash -c \
        "exec 7<>/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}; cat <&7; echo closed"'
    assert_output closed
}

@test "a program that can look at the topology gets the whole host's, with its devices" {
    need pmix4
    capture taskset -c 0 tutti -n 1 "$(program pmix_topology pmix4)"
    assert_status 0
    assert_equal "$(grep -c 'type="PU"' "$out")" "$(nproc)"
    [[ -z $(ls /sys/bus/pci/devices) ]] || assert_prints 'type="PCIDev"'
}

# Every world is lean, as by default only one of more than 16,384 ranks is.
launch_lean() {
    TUTTI_PMIX_FULL_RANKS=0 launch --launcher local --timeout 50 "$@"
    assert_passes
}

finds_places() {
    need "$1"
    launch_lean -H a:2,b:2,c:2,d:2 "${@:2}" sh -c 'echo "$LD_PRELOAD" | grep -q pmix-hook && exec "$@"' sh \
        "$(program pmix_places "$1")" 8 2
    assert_silent
    assert_clean
}
@test "libpmix 4: a lean world answers about other ranks and hosts" { finds_places pmix4; }
@test "libpmix 5: a lean world answers about other ranks and hosts" { finds_places pmix5; }
@test "libpmix 6: a lean world answers about other ranks and hosts" { finds_places pmix6; }

@test "libpmix 4: a lean world has its job data" { TUTTI_PMIX_FULL_RANKS=0 serves_job_data pmix4; }
@test "libpmix 6: a lean world has its job data" { TUTTI_PMIX_FULL_RANKS=0 serves_job_data pmix6; }

runs_lean() {
    need "$1"
    launch_lean -H a:2,b:1,c:1 "$(program mpi_hello "$1")" 4 3
    launch_lean -H a:1,b:1,c:1 -n 2 "$(program mpi_spawn_merge "$1")" 2
}
@test "Open MPI 4 splits by host and spawns in lean worlds" { runs_lean ompi4; }
@test "Open MPI 4.1 with its own libpmix splits by host and spawns in lean worlds" { runs_lean ompi41; }
@test "Open MPI 5 splits by host and spawns in lean worlds" { runs_lean ompi5; }

@test "a limit for lean worlds that is no number is refused" {
    TUTTI_PMIX_FULL_RANKS=many launch -n 1 true
    assert_says "TUTTI_PMIX_FULL_RANKS must be a number of ranks, not 'many'"
    refute_matches "$status" '^0$'
}
