#!/usr/bin/env bats
# Every way in which a job on one host can end: its status, its message, and what is left.

load harness

# rank_1 SCRIPT [OPTION...]: rank 1 of 3 runs SCRIPT once the others, which sleep, have started.
rank_1() {
    launch -n 3 "${@:2}" sh -c 'touch "up$TUTTI_RANK"; [ "$TUTTI_RANK" = 1 ] || exec sleep 60
        until [ -e up0 ] && [ -e up2 ]; do sleep 0.01; done; '"$1"
}

assert_blames_only_rank_1() {
    assert_says_once "^tutti: rank 1 on $(hostname -s)\b"
    refute_says '^tutti: .*ranks? [02]\b'
    assert_clean
}

@test "a rank's exit code is the status, and that rank alone is blamed" {
    rank_1 'exit 3'
    assert_status 3
    assert_says 'rank 1 .*(status|code) 3\b' 'stopped the other 2 ranks'
    assert_blames_only_rank_1
}

@test "a crash gives 128 plus the signal, by name" {
    rank_1 'kill -SEGV $$'
    assert_status 139
    assert_says 'rank 1 .*(SIGSEGV|[Ss]egmentation)'
    assert_blames_only_rank_1
}

@test "an exit code above 128 is not called a signal, nor a SIGKILL a lack of memory" {
    rank_1 'exit 139'
    assert_status 139
    refute_says 'SIGSEGV|[Ss]egmentation'
    rank_1 'kill -KILL $$'
    assert_status 137
    refute_says 'out of memory'
}

@test "a rank that fails while it is being stopped does not replace the first cause" {
    launch -n 2 sh -c 'if [ "$TUTTI_RANK" = 0 ]; then trap "exit 9" TERM; touch up; sleep 60 & wait; fi
        until [ -e up ]; do sleep 0.01; done; exit 4'
    assert_status 4
    refute_says 'rank 0\b'
}

@test "when all ranks fail alike it is said once" {
    launch -n 32 sh -c 'exit 5'
    assert_status 5
    assert_says_once '(status|code) 5\b'
    (($(wc -l <"$err") <= 3))
}

@test "a rank's last words come before the verdict" {
    rank_1 'echo "no convergence" >&2; exit 1'
    assert_equal "$(head -n 1 "$err")" "no convergence"
}

@test "a rank of a plain job may end early" {
    launch -n 2 sh -c '[ "$TUTTI_RANK" = 0 ] || sleep 0.5; echo done'
    assert_status 0
    assert_lines "done" "done"
    assert_silent
}

@test "a rank that ignores SIGTERM is killed after --grace" {
    start -n 2 --grace 0.5 sh -c 'if [ "$TUTTI_RANK" = 0 ]; then trap "" TERM; touch up; exec sleep 60; fi
        until [ -e up ]; do sleep 0.01; done; exit 3'
    finish 8
    assert_status 3
    assert_clean
}

@test "--timeout ends the job with status 124" {
    launch -n 2 --timeout 0.5 sleep 60
    assert_status 124
    assert_says '^tutti: .*time'
    assert_clean
}

@test "--timeout is 124 even if the ranks then exit 0, and nothing if they end in time" {
    launch -n 2 --timeout 1 sh -c 'trap "exit 0" TERM; sleep 60 & wait'
    assert_status 124
    launch -n 2 --timeout 50 true
    assert_status 0
}

# ends_in LIBRARY HOW...
ends_in() {
    need "$1"
    launch -n 3 "$(program mpi_endings "$1")" "${@:2}"
}

aborts() {
    ends_in "$1" abort 7
    assert_status 7
    assert_says '^tutti: rank 1 .*[Aa]bort'
    assert_blames_only_rank_1
    ends_in "$1" abort 256
    ((status != 0))
}

@test "MPI_Abort gives its code, and never 0 for 256, in Open MPI 4" { aborts ompi4; }
@test "MPI_Abort gives its code, and never 0 for 256, in Open MPI 5" { aborts ompi5; }
@test "MPI_Abort gives its code, and never 0 for 256, in MPICH 4" { aborts mpich4; }
@test "MPI_Abort gives its code, and never 0 for 256, in MPICH 5" { aborts mpich5; }

# Rank 1 leaves before the others call MPI_Init, and then while they wait in it.
leaves_before_init() {
    need "$1"
    local delayed
    for delayed in '!=' '='; do
        launch -n 3 sh -c '[ "$TUTTI_RANK" "$1" 1 ] && sleep 0.4; exec "$0" before-init' \
            "$(program mpi_endings "$1")" "$delayed"
        assert_status 1
        assert_says '^tutti: rank 1 .*(MPI_Init|initializ)'
        assert_blames_only_rank_1
    done
}

@test "leaving before MPI_Init fails the job, in either order, in Open MPI 4" { leaves_before_init ompi4; }
@test "leaving before MPI_Init fails the job, in either order, in Open MPI 5" { leaves_before_init ompi5; }
@test "leaving before MPI_Init fails the job, in either order, in MPICH 4" { leaves_before_init mpich4; }
@test "leaving before MPI_Init fails the job, in either order, in MPICH 5" { leaves_before_init mpich5; }

leaves_without_finalize() {
    ends_in "$1" no-finalize
    assert_status 1
    assert_says '^tutti: rank 1 .*[Ff]inaliz' --allow-no-finalize
    assert_blames_only_rank_1
}

@test "leaving without MPI_Finalize fails the job in Open MPI 4" { leaves_without_finalize ompi4; }
@test "leaving without MPI_Finalize fails the job in Open MPI 5" { leaves_without_finalize ompi5; }
@test "leaving without MPI_Finalize fails the job in MPICH 4" { leaves_without_finalize mpich4; }
@test "leaving without MPI_Finalize fails the job in MPICH 5" { leaves_without_finalize mpich5; }

@test "an MPICH 5 program may call _exit after MPI_Finalize" {
    ends_in mpich5 quick-exit
    assert_status 0
    assert_silent
}

@test "--allow-no-finalize lets a job end that never finalizes" {
    need ompi4
    launch -n 2 "$(program mpi_endings ompi4)" none-finalize
    assert_status 1
    launch -n 2 --allow-no-finalize "$(program mpi_endings ompi4)" none-finalize
    assert_status 0
    assert_clean
}

@test "with --allow-no-finalize, a rank that leaves is still the cause when a peer's barrier fails" {
    launch -n 2 --allow-no-finalize --report report.json bash -c '
        ask() { echo "$1" >&"$PMI_FD" && read -r _ <&"$PMI_FD"; }
        ask "cmd=init pmi_version=1 pmi_subversion=1"
        [ "$TUTTI_RANK" = 1 ] || { ask cmd=barrier_in; exit 9; }'
    assert_status 1
    assert_json report.json '[.cause.kind, .cause.rank]' '["no-finalize",1]'
}

@test "a missing program is named once, with what to try" {
    launch -n 8 no-such-program
    assert_status 127
    assert_says_once 'no-such-program.*not found'
    assert_says PATH
    assert_clean
}

@test "a missing second program stops the first" {
    launch -n 1 sleep 60 : -n 1 ./no-such-program
    assert_status 127
    assert_says 'no-such-program'
    assert_clean
}

@test "a file that cannot be executed gives 126" {
    touch plain-file
    mkdir folder
    launch -n 2 ./plain-file
    assert_status 126
    assert_says_once "plain-file.*(executable|[Pp]ermission)"
    launch -n 2 ./folder
    assert_status 126
    assert_says 'folder.*(directory|folder)'
}

@test "a script whose interpreter is missing is not called missing itself" {
    printf '#!/no/such/python\n' >script
    printf '#!/bin/sh\r\necho hello\r\n' >windows
    chmod +x script windows
    launch -n 2 ./script
    ((status == 126 || status == 127))
    assert_says '/no/such/python'
    launch -n 2 ./windows
    ((status == 126 || status == 127))
    assert_says 'CRLF|carriage return|line end'
}

@test "a bad --wdir is named once" {
    launch -n 4 --wdir no/such/folder true
    ((status != 0 && status != 127))
    assert_says_once 'no/such/folder'
    assert_clean
}

@test "too few descriptors are named, with the limit to raise" {
    capture prlimit --nofile=64:64 tutti -n 100 sleep 60
    assert_status 125
    assert_says '^tutti: .*(descriptors|open files)' 'ulimit'
    (($(wc -l <"$err") <= 4))
    assert_clean
}

@test "too few processes are named, with the limit to raise" {
    need root
    cp "$TUTTI" .
    capture setpriv --reuid $((40000 + $$ % 20000)) --regid 65534 --clear-groups prlimit --nproc=30 ./tutti -n 50 sleep 60
    assert_status 125
    assert_says '^tutti: .*process' 'ulimit'
    assert_clean
}

@test "a daemon that is slow to start has --start-timeout, whatever --host-timeout is" {
    mkfifo topology.xml
    HWLOC_XMLFILE=$PWD/topology.xml start -n 1 --host-timeout 1 --start-timeout 7 true
    finish
    assert_status 125
    assert_says '7 s'
    refute_says hung
    assert_clean
}

@test "background and daemonized children neither hold the job nor outlive it" {
    start -n 2 --grace 1 sh -c 'sleep 60 & setsid sh -c "trap \"\" TERM HUP; sleep 60 &"; echo done'
    finish 8
    assert_status 0
    assert_lines "done" "done"
    assert_clean
}

@test "a background child that never stops writing does not hold the job" {
    start -n 1 sh -c 'while echo noise; do sleep 0.01; done & echo done'
    finish 8
    assert_status 0
    assert_prints '^done$'
    assert_clean
}

# Kills the launcher, its process group, the supervisor and the node in turn, under a running MPI job.
survives_sigkill() {
    need "$1"
    local victim supervisor
    for victim in launcher group supervisor node; do
        start -n 2 sh -c 'setsid -f sleep 60; exec "$0" never' "$(program mpi_endings "$1")"
        await_ready 2
        supervisor=$(parent "${ready[0]}")
        case $victim in
        launcher) kill -KILL "$job" ;;
        group) kill -KILL -- "-$job" ;;
        supervisor) kill -KILL "$supervisor" ;;
        node) kill -KILL "$(parent "$supervisor")" ;;
        esac
        finish 10
        if [[ $victim == supervisor || $victim == node ]]; then
            assert_status 125
            assert_says "^tutti: .*$(hostname -s)"
        fi
        assert_clean || fail "after SIGKILL to the $victim"
    done
}

@test "SIGKILL to any one of tutti's processes leaves nothing of Open MPI 4" { survives_sigkill ompi4; }
@test "SIGKILL to any one of tutti's processes leaves nothing of Open MPI 5" { survives_sigkill ompi5; }
@test "SIGKILL to any one of tutti's processes leaves nothing of MPICH 4" { survives_sigkill mpich4; }
@test "SIGKILL to any one of tutti's processes leaves nothing of MPICH 5" { survives_sigkill mpich5; }

@test "after all of tutti's processes are killed at once, the ranks die and the next launch sweeps" {
    need ompi4
    start -n 2 "$(program mpi_endings ompi4)" never
    await_ready 2
    kill_tutti_at_once "${ready[0]}"
    eventually gone "${ready[0]}"
    eventually gone "${ready[1]}"
    launch -n 1 true
    assert_clean
}
