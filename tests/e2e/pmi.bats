#!/usr/bin/env bats
# PMI-1 and PMI-2, spoken by the real libraries and by hand.

load harness

# Runs a bash script in each rank, in which `ask WORDS` sends a command and sets `answer`.
launch_talker() {
    local script=${*: -1}
    launch "${@:1:$#-1}" bash -c 'ask() { echo "cmd=$*" >&"$PMI_FD"; read -r answer <&"$PMI_FD"; }; '"$script"
}

over_ofi() { export MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp; }

@test "libpmi2 gets attributes, names and a spawn" {
    need pmi2
    launch -n 3 "$(program pmi2_services pmi2)" '(vector,(0,1,3))'
    assert_passes
    assert_clean
}

@test "MPICH 5 spawns two commands with awkward arguments" {
    need mpich5
    over_ofi
    launch -n 1 "$(program mpi_spawn_arguments mpich5)"
    assert_passes
    assert_clean
}

@test "an MPICH 5 program that no launcher started can spawn" {
    need mpich5
    over_ofi
    ln -s "$TUTTI" mpiexec
    PATH=$PWD:$PATH capture "$(program mpi_spawn_arguments mpich5)"
    assert_passes
    eventually assert_clean
}

@test "MPICH 5 sees irregularly placed ranks on the right hosts" {
    need mpich5
    cluster_up 0
    launch --launcher local -H b -n 1 "$(program mpi_hello mpich5)" 4 2 : -H a -n 2 "$(program mpi_hello mpich5)" 4 2 \
        : -H b -n 1 "$(program mpi_hello mpich5)" 4 2
    assert_passes
    assert_clean
}

@test "a rank that breaks the protocol fails the job, with the cause" {
    launch_talker -n 2 '((PMI_RANK)) && ask dance; sleep 60'
    assert_status 1
    assert_says_once "^tutti: rank 1 .*PMI.*'dance' is no PMI-1 command"
    refute_says MPI_Abort
    assert_clean
}

@test "a rank runs no further after its abort" {
    launch_talker -n 1 'trap "" TERM; ask init pmi_version=1; ask abort exitcode=7; echo still here'
    assert_status 7
    assert_output ""
}

@test "a barrier that a finalized rank never enters fails, and does not hang" {
    launch_talker -n 2 'ask init pmi_version=1; ((PMI_RANK)) || { ask barrier_in; echo "$answer"; }; ask finalize'
    assert_output "cmd=barrier_failed rc=1 msg=a_rank_has_ended"
}

@test "survivors pass a barrier and can list the dead, and only a handler gets the notice" {
    launch_talker -n 3 --recoverable '((PMI_RANK)) || trap "told=yes" USR1
        ask init pmi_version=1; ask barrier_in; ((PMI_RANK == 1)) && kill -KILL $$
        ask put key=k$PMI_RANK value=$PMI_RANK; ask barrier_in; ask get key=k$((2 - PMI_RANK)); peer=${answer##*=}
        until ((PMI_RANK)) || [[ $told ]]; do sleep 0.01; done
        ask get key=PMI_dead_processes; echo "peer $peer, dead ${answer##*=}"; ask finalize'
    assert_status 0
    assert_lines "peer 0, dead 1" "peer 2, dead 1"
}

@test "ranks can have the host's topology as a file, which goes with the job" {
    launch_talker -n 2 'ask init pmi_version=1; ask get key=PMI_hwloc_xmlfile
        grep -q "type=\"PU\"" "${answer##*value=}" && echo found; ask finalize'
    assert_lines found found
    assert_clean
}
