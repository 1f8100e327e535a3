#!/usr/bin/env bats
# Unmodified programs of every MPI and PMI library run with the same command.

load harness

forms_one_job() {
    need "$1"
    launch -n 4 "$(program mpi_hello "$1")" 4 1
    assert_passes
    refute_says '^tutti:'
    assert_clean
}

@test "an Open MPI 4 program forms one job" { forms_one_job ompi4; }
@test "an Open MPI 5 program forms one job" { forms_one_job ompi5; }
@test "an MPICH 4 program forms one job" { forms_one_job mpich4; }
@test "an MPICH 5 program forms one job" { forms_one_job mpich5; }

# tutti cannot tell the library from a script, and a job of several programs is still one world.
joins_behind_a_script() {
    need "$1"
    local hello
    hello=$(program mpi_hello "$1")
    launch -n 1 sh -c '"$0" 3 1' "$hello" : -n 2 env "$hello" 3 1
    assert_passes
    assert_clean
}

@test "Open MPI 4 programs behind wrappers and colons form one job" { joins_behind_a_script ompi4; }
@test "Open MPI 5 programs behind wrappers and colons form one job" { joins_behind_a_script ompi5; }
@test "MPICH 4 programs behind wrappers and colons form one job" { joins_behind_a_script mpich4; }
@test "MPICH 5 programs behind wrappers and colons form one job" { joins_behind_a_script mpich5; }

# MPICH 4 cannot: its first program shuts the PMI socket down.
runs_twice_in_a_script() {
    need "$1"
    launch -n 2 sh -c '"$0" 2 1 && "$0" 2 1' "$(program mpi_hello "$1")"
    assert_status 0
    assert_lines "PASS mpi_hello" "PASS mpi_hello"
}

@test "a rank's script runs two Open MPI 4 programs in turn" { runs_twice_in_a_script ompi4; }
@test "a rank's script runs two Open MPI 5 programs in turn" { runs_twice_in_a_script ompi5; }
@test "a rank's script runs two MPICH 5 programs in turn" { runs_twice_in_a_script mpich5; }

serves_pmix() {
    need "$1"
    launch -n 4 "$(program pmix_fence "$1")"
    assert_passes
    launch -n 4 "$(program pmix_events "$1")"
    assert_passes
    assert_clean
}

@test "a libpmix 4 client gets job data, fences and events" { serves_pmix pmix4; }
@test "a libpmix 5 client gets job data, fences and events" { serves_pmix pmix5; }
@test "a libpmix 6 client gets job data, fences and events" { serves_pmix pmix6; }

@test "a PMI-2 client exchanges keys" {
    need pmi2
    launch -n 4 "$(program pmi2_hello pmi2)" 4
    assert_passes
}

need_mpi4py() { /usr/bin/python3 -c 'import mpi4py' 2>/dev/null || skip "mpi4py is absent (package python3-mpi4py)"; }

@test "an mpi4py script forms one job" {
    need_mpi4py
    launch -n 3 /usr/bin/python3 -m mpi4py -c \
        'from mpi4py import MPI; world = MPI.COMM_WORLD; print(world.rank, world.allreduce(1))'
    assert_status 0
    assert_lines "0 3" "1 3" "2 3"
    assert_clean
}

@test "an uncaught exception in mpi4py shows its traceback and ends the job" {
    need_mpi4py
    launch -n 2 /usr/bin/python3 -m mpi4py -c \
        'from mpi4py import MPI; world = MPI.COMM_WORLD; 1 / (1 - world.rank); world.barrier()'
    assert_status 1
    assert_says '^ZeroDivisionError' '^tutti: rank 1\b'
    assert_clean
}

@test "HPC Challenge succeeds on four ranks" {
    need hpcc
    cat >hpccinf.txt <<'END'
HPC Challenge, as small as it goes
Each line holds a value, then its name
HPL.out  output file
8        output device
1        problem sizes
256      N
1        block sizes
32       NB
0        row-major mapping
1        process grids
2        P
2        Q
16.0     threshold
1        panel factorizations
2        PFACT
1        stopping criteria
4        NBMIN
1        panels in recursion
2        NDIV
1        recursive factorizations
1        RFACT
1        broadcasts
1        BCAST
1        look-ahead depths
1        DEPTH
2        SWAP
64       swapping threshold
0        L1 transposed
0        U transposed
1        equilibration
8        alignment
##### PTRANS
0        further problem sizes
0        N
0        further block sizes
0        NB
END
    time_limit 120
    launch -n 4 hpcc
    assert_status 0
    assert_matches "$(<hpccoutf.txt)" '^Success=1$' '^CommWorldProcs=4$'
    assert_clean
}

@test "the demo runs both libraries and outlives a host" {
    need ompi4 mpich4
    cluster_up 0
    capture "$ROOT/demo/run"
    assert_status 0
    assert_prints '^pi is 3\.14159265.* by 4 ranks of Open MPI' '^pi is 3\.14159265.* by 4 ranks of MPICH' \
        '^rank 0 finished step 3$' '^rank 1 finished step 3$' '^Killing the shell' '^rank 1 has done step 3$'
    refute_prints '^rank 2 finished step 2$'
    assert_says '^tutti: .*gamma'
    assert_clean
}
