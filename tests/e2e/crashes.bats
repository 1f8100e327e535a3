# A crash names its place, and stacks show the lines of real codes.
load harness

PYTHON=/usr/bin/python3

# at FILE MARK: prints a pattern for the place of the line that has the mark, such as "\(faults.c:13\)".
at() { echo "\\($1:$(grep -nE "(/[*/]|!) $2\\b" "$ROOT/tests/programs/$1" | cut -d: -f1)\\)"; }

# stacks_match PATTERN: takes the stacks of the job "stuck" into $stacks.
stacks_match() { stacks=$(tutti ps --stacks stuck) && grep -qE "$1" <<<"$stacks"; }

crashes_in_update_halo() {
    launch -n 3 --report r.json "$(program mpi_bugs "$1")" segv
    assert_status 139
    assert_prints '^ready [0-9]+ 3$'
    assert_says_once "^tutti: rank 1 .*SIGSEGV in store $(at mpi_bugs.c STORE)"
    assert_says "^tutti: +update_halo $(at mpi_bugs.c HALO)" '^tutti: +main \(mpi_bugs.c:'
    assert_matches "$(jq -r .cause.crash.place r.json)" "^store $(at mpi_bugs.c STORE)"
    assert_json r.json '.cause.crash | [.signal, (.backtrace | length), .core]' '[11,3,null]'
    assert_clean
}

setup_file() {
    sandbox_setup_file
    ulimit -Sc 0
}

@test "a crash names its function and line under Open MPI 4, whose own handler still runs" {
    crashes_in_update_halo ompi4
    assert_says 'Process received signal'
}

@test "a crash names its function and line under Open MPI 5" { crashes_in_update_halo ompi5; }
@test "a crash names its function and line under MPICH 4" { crashes_in_update_halo mpich4; }
@test "a crash names its function and line under MPICH 5" { crashes_in_update_halo mpich5; }

@test "a stack overflow, an abort and a crash inside MPI are placed in the user's code" {
    bugs=$(program mpi_bugs ompi4)
    launch -n 2 sh -c "ulimit -s 1024; exec $bugs overflow"
    assert_says 'rank 1 .*SIGSEGV in descend \(mpi_bugs.c:'
    (($(grep -c '^tutti' <<<"$stderr") < 8))
    launch -n 2 "$bugs" abort
    assert_says "rank 1 .*SIGABRT in main $(at mpi_bugs.c ABORT)"
    launch -n 2 "$bugs" in_mpi
    assert_says "rank 1 .*SIGSEGV in main $(at mpi_bugs.c IN_MPI)" '^tutti: +MPI_Comm_rank'
}

@test "a crash in a thread, a call through a null pointer, and many ranks that crash at once are placed" {
    launch -n 1 "$(program faults)" thread
    assert_says "SIGSEGV in in_thread $(at faults.c THREAD)"
    launch -n 1 "$(program faults)" call
    assert_says "SIGSEGV in main $(at faults.c CALL)"
    launch -n 24 "$(program faults)" store
    assert_status 139
    assert_says_once "SIGSEGV in main $(at faults.c STORE)"
    assert_clean
}

@test "a crash in one thread counts, although another ends the process meanwhile" {
    cat >race.c <<'END'
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
static void *crash(void *nowhere) { return *(void *volatile *)nowhere; }
int main(void)
{
    int next = dup(0);
    pthread_t thread;

    close(next);
    pthread_create(&thread, NULL, crash, NULL);
    while (fcntl(next, F_GETFD) < 0) /* until the hook has a socket */
        usleep(100);
    END(0);
}
END
    for end in exit _exit; do
        gcc -g -pthread -DEND=$end race.c -o race
        launch -n 1 ./race
        assert_status 139
        assert_says 'SIGSEGV in crash '
    done
}

@test "a handler is not moved to a small stack that was meant for another" {
    cat >small.c <<'END'
#include <signal.h>
#include <unistd.h>
static void leave(int signo) { volatile char big[1 << 20]; for (int i = sizeof big; i--;) big[i] = 7; _exit(big[0]); }
int main(void)
{
    static char small[1 << 15];

    sigaltstack(&(stack_t){.ss_sp = small, .ss_size = sizeof small}, NULL);
    signal(SIGSEGV, leave);
    raise(SIGSEGV);
}
END
    gcc small.c -o small
    launch -n 1 ./small
    assert_status 7
}

# copy_tutti FOLDER: with the hook, for a test that harms it.
copy_tutti() { mkdir -p "$1" && cp -P "$TUTTI" "${TUTTI%/*}"/crash-hook* "$1"; }

@test "a program that could not load the hook starts without a complaint" {
    copy_tutti copy
    # shellcheck disable=SC2016 # The rank's shell expands it.
    capture copy/tutti -n 1 bash -c '[[ $LD_PRELOAD == */copy/* ]] && rm "$LD_PRELOAD" && /bin/true && exec env /bin/true'
    assert_status 0
    assert_silent
    [[ -e /lib32/libc.so.6 ]] || skip "there is no 32-bit program"
    for wrapper in '' 'sh -c' env; do
        # shellcheck disable=SC2086
        launch -n 1 $wrapper /lib32/libc.so.6
        assert_status 0
        assert_silent
    done
}

@test "the hook outlasts the job, so that nobody can put another in its place" {
    # shellcheck disable=SC2016 # The rank's shell expands it.
    launch -n 1 sh -c 'echo "$LD_PRELOAD"'
    assert_clean
    assert_equal "${output%/*}" "${TUTTI%/*}"
    [[ -s $output ]]
}

@test "a hook that is absent, or that others could have put there, is not used" {
    need root
    local spoil
    for spoil in 'rm copy/crash-hook*' 'chmod 1777 copy' 'chown nobody copy' \
        'mkdir -p lib/tutti && mv copy/crash-hook* lib/tutti && chown nobody lib/tutti'; do
        rm -rf copy && copy_tutti copy && eval "$spoil"
        # shellcheck disable=SC2016 # The rank's shell expands it.
        capture copy/tutti -n 1 sh -c 'echo "[$LD_PRELOAD]"'
        assert_output '[]'
        assert_silent
    done
    capture copy/tutti -n 1 "$(program faults)" store
    assert_status 139
}

@test "tasks in a row share one socket, which is made again if a cleaner has taken it" {
    # shellcheck disable=SC2016 # The tasks' shells expand these.
    printf "sh -c '%s'\n" 'echo $TUTTI_CRASH_SOCKET >>names; rm $TUTTI_CRASH_SOCKET'{,,,,,} "$(program faults) store" >tasks
    launch batch -H localhost:1 tasks
    (($(sort -u names | wc -l) < 6))
    assert_says "SIGSEGV in main $(at faults.c STORE)"
    assert_clean
}

@test "a crash is placed behind wrappers, whatever status they give, and in each try" {
    # shellcheck disable=SC2016 # The wrapper expands these.
    printf '#!/bin/sh\nenv A=1 nice "$DIR/faults.plain" store || exit 3\n' >wrapper
    chmod +x wrapper
    DIR=$(dirname "$(program faults)") launch -n 1 --restarts 1 ./wrapper
    assert_status 3
    assert_equal "$(grep -cE "status 3 after faults.plain was killed by SIGSEGV in main $(at faults.c STORE)" <<<"$stderr")" 2
    assert_clean
}

@test "Fortran's names are readable, in a crash and in stacks" {
    need ompi4 gfortran
    mpif90.openmpi -g -O1 "$ROOT/tests/programs/mpi_bugs.f90" -o solver
    launch -n 2 ./solver crash
    assert_status 139
    assert_prints '^ready [0-9]+ 2$'
    assert_says "rank 1 .*SIGSEGV in mesh::refine $(at mpi_bugs.f90 REFINE)" "solver $(at mpi_bugs.f90 CALL)"
    start --name stuck -n 2 ./solver
    await_ready 2
    eventually stacks_match "solver $(at mpi_bugs.f90 REST)"
    assert_matches "$stacks" '^ +MPI_Recv$'
    refute_matches "$stacks" 'mpi_recv|MAIN'
}

@test "an uncaught C++ exception is placed in the user's method" {
    need g++
    g++ -g -O2 "$ROOT/tests/programs/uncaught.cc" -o uncaught
    launch -n 1 ./uncaught
    assert_status 134
    assert_says "SIGABRT in mesh::Grid<>::lookup $(at uncaught.cc LOOKUP)"
}

@test "lines are found in a separate file of debug information, and a stripped program gives an offset" {
    objcopy --only-keep-debug "$(program faults)" faults.debug
    objcopy --strip-all --add-gnu-debuglink=faults.debug "$(program faults)" faults
    launch -n 1 ./faults store
    assert_says "SIGSEGV in main $(at faults.c STORE)"
    rm faults.debug
    launch -n 1 ./faults store
    assert_says 'SIGSEGV in faults\+0x[0-9a-f]+'
}

@test "a core file is named, behind a wrapper and without the hook too" {
    [[ $(</proc/sys/kernel/core_pattern) == core ]] || skip "cores are not written to the working directory"
    faults=$(program faults)
    ulimit -Sc unlimited || skip "core files are not allowed"
    export ASAN_OPTIONS=${ASAN_OPTIONS-}:disable_coredump=0 # else a sanitized tutti lowers the limit
    mkdir run
    launch -n 1 --report r.json sh -c "cd run; ./../\$0 store; exit \$?" "$(realpath --relative-to . "$faults")"
    assert_says "core dump: $PWD/run/core"
    test -s "$(jq -r .cause.crash.core r.json)"
    TUTTI_CRASH_HOOK=0 launch -n 1 "$faults" store
    assert_says 'SIGSEGV \(segmentation fault\) and dumped core' "core dump: $PWD/core"
}

@test "a program sees default signals and its own LD_PRELOAD, and keeps its handlers" {
    launch -n 1 "$(program faults)"
    assert_output 'default []'
    launch -n 1 -x LD_PRELOAD=libm.so.6 "$(program faults)"
    assert_output 'default [libm.so.6]'
    launch -n 1 "$(program faults)" handled
    assert_status 7
    refute_says SIGSEGV
    launch -n 1 env
    refute_prints LD_PRELOAD
}

@test "static programs, sanitizers, strace and valgrind work as without tutti" {
    need strace valgrind
    source=$ROOT/tests/programs/faults.c
    gcc -static "$source" -o static
    gcc -g -fsanitize=address "$source" -o shared_asan
    gcc -g -fsanitize=address -static-libasan "$source" -o static_asan
    for command in ./static 'env ASAN_OPTIONS= ./shared_asan' 'env ASAN_OPTIONS= ./static_asan' \
        "strace -o /dev/null $(program faults)" "valgrind -q $(program faults)"; do
        launch -n 1 sh -c "$command"
        assert_status 0
        assert_prints '^default '
        assert_silent
    done
    launch -n 1 env ASAN_OPTIONS= ./shared_asan store
    assert_says 'AddressSanitizer: SEGV'
}

@test "a container that cannot see the hook's file starts without a complaint" {
    need root
    unshare -m true || skip "no mount namespace can be made"
    copy_tutti copy
    capture copy/tutti -n 1 env unshare -m sh -c "mount -t tmpfs none copy && $(program faults)"
    assert_output 'default []'
    assert_silent
}

@test "a crash is placed where /dev/shm allows no code" {
    need root
    unshare -m true || skip "no mount namespace can be made"
    capture unshare -m sh -c "mount -t tmpfs -o noexec none /dev/shm && exec tutti -n 1 $(program faults) store"
    assert_says "SIGSEGV in main $(at faults.c STORE)"
    refute_says ld.so
}

@test "stacks tell call sites apart, across hosts" {
    bugs=$(program mpi_bugs ompi4)
    cluster_up 2
    start --name stuck -n 5 -H n1:3,n2:2 --agent "$CLUSTER_DIR/agent" "$bugs" recv
    await_ready 5
    is_merged() { capture tutti ps --stacks stuck && [[ $output == *"ranks 0,2-4 on n1, n2:"* ]]; }
    eventually is_merged
    assert_matches "$(tr '\n' ' ' <<<"$output")" \
        "rank 1 on n1: +MPI_Recv +main $(at mpi_bugs.c ODD) +ranks [^:]*: +MPI_Recv +main $(at mpi_bugs.c REST) \$"
}

@test "stacks show stuck threads and children, and leave out MPI's idle threads" {
    start --name stuck -n 3 "$(program mpi_bugs ompi4)" thread
    await_ready 3
    eventually stacks_match 'other thread \(2 alike\):'
    assert_matches "$stacks" "stuck_worker $(at mpi_bugs.c WORKER)" 'child process mpi_bugs' "load_data $(at mpi_bugs.c LOADER)"
    assert_equal "$(grep -c 'other thread' <<<"$stacks")" 1
}

@test "stacks show a stuck OpenMP worker, and no idle one" {
    cat >region.c <<'END'
#include <omp.h>
#include <unistd.h>
int main(void)
{
#pragma omp parallel num_threads(4)
    if (omp_get_thread_num() == 2)
        sleep(600);
}
END
    gcc -g -O2 -fopenmp region.c -o region
    start --name stuck -n 1 ./region
    is_folded() { stacks_match '^ {8}sleep' && [[ $(grep 'other thread' <<<"$stacks") == '    other thread:' ]]; }
    eventually is_folded
}

@test "stacks show Python's lines through py-spy, and a stuck data loader but no idle one" {
    python=$(prefix torch)/bin/python
    cat >train.py <<'END'
import multiprocessing, os, time
def load_batch(_):
    print(f"ready {os.getpid()}", flush=True)
    time.sleep(600)
multiprocessing.Pool(3).map(load_batch, [0])
END
    start --name stuck -n 1 "$python" train.py
    await_ready 1
    eventually stacks_match 'load_batch \(train.py:4\)'
    assert_matches "$stacks" '<module> \(train.py:5\)'
    assert_equal "$(grep -cE '^ +(child|other|thread).*:$' <<<"$stacks")" 1
    refute_matches "$stacks" 'PyEval|py-spy'
}

@test "without py-spy, stacks say once what to install" {
    "$PYTHON" -c 'import mpi4py' 2>/dev/null || skip "mpi4py is absent (package python3-mpi4py)"
    ! command -v py-spy || skip "py-spy is installed"
    cat >solve.py <<'END'
import os, time
from mpi4py import MPI
print(f"ready {os.getpid()}", flush=True)
time.sleep(600) if MPI.COMM_WORLD.rank == 1 else MPI.COMM_WORLD.Barrier()
END
    start --name stuck -n 3 "$PYTHON" solve.py
    await_ready 3
    eventually stacks_match '^ranks 0,2 on'
    assert_equal "$(grep -c 'pip install py-spy' <<<"$stacks")" 1
    refute_matches "$stacks" PyEval
}
