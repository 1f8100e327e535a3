#!/usr/bin/env bats
# Intel MPI, MVAPICH and MPICH 3.4, and the options of Intel's mpiexec and of Hydra.
# shellcheck disable=SC2016 # The ranks' shells expand these.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

setup() {
    sandbox_setup
    mpiexec=${TUTTI%/*}/hydra/mpiexec
    on_both=(--agent "$CLUSTER_DIR/agent" -hosts 'n1,n2')
}

# Sets what the library's module would.
load_module() {
    need "$1"
    [[ $1 == intel ]] || return 0
    I_MPI_ROOT=$(prefix intel)
    export I_MPI_ROOT FI_PROVIDER_PATH=$I_MPI_ROOT/lib LD_LIBRARY_PATH=$I_MPI_ROOT/lib
}

runs_on_two_hosts() {
    load_module "$1"
    launch "${on_both[@]}" -n 2 "$(program mpi_hello "$1")" 2 2
    assert_passes
    refute_says '^tutti:'
    launch "${on_both[@]}" -n 1 "$(program mpi_spawn_loop "$1")" 1
    assert_passes
    launch "${on_both[@]}" -n 2 "$(program mpi_endings "$1")" abort 7
    assert_status 7
    assert_says 'rank 1 on n2 .*aborted the job with code 7'
    launch "${on_both[@]}" -n 2 "$(program mpi_bugs "$1")" segv
    assert_status 139
    assert_says 'rank 1 on n2 .*SIGSEGV'
    assert_clean
}

@test "Intel MPI says hello, spawns, aborts and crashes on two hosts" { runs_on_two_hosts intel; }
@test "MVAPICH says hello, spawns, aborts and crashes on two hosts" { runs_on_two_hosts mvapich; }
@test "MPICH 3.4 says hello, spawns, aborts and crashes on two hosts" { runs_on_two_hosts mpich3; }

@test "Intel MPI runs with a site's settings for srun, and with Intel's options" {
    load_module intel
    I_MPI_PMI_LIBRARY=/opt/slurm/lib/libpmi.so I_MPI_PMI=pmi1 I_MPI_HYDRA_BOOTSTRAP=slurm I_MPI_PERHOST=allcores \
        capture "$mpiexec" -n 2 -genvall -silent-abort -binding 'pin=1;domain=auto' "$(program mpi_hello intel)" 2 1
    assert_passes
    refute_says '^tutti:'
    launch -n 2 env I_MPI_PMI_LIBRARY=/opt/slurm/lib/libpmi.so "$(program mpi_hello intel)" 2 1 # as by a script
    assert_output 'PASS mpi_hello'
    capture "$mpiexec" --agent "$CLUSTER_DIR/agent" -hosts-group 'n[1-2]' -perhost 2 -n 4 -print-all-exitcodes \
        -gtool 'env CODE=3:1-2' sh -c 'exit ${CODE-0}'
    assert_status 3
    assert_output '[mpiexec@head] Exit codes: [n1] 0,768 [n2] 768,0'
}

@test "several ranks get a copy each of standard input, and one that leaves holds no other back" {
    seq 300000 >data
    sum=$(cksum <data)
    capture sh -c 'cat data | "$@"' sh "$mpiexec" "${on_both[@]}" -ppn 2 -n 4 -l -s all sh -c '[ $PMI_RANK = 1 ] || cksum'
    assert_lines "[0] $sum" "[2] $sum" "[3] $sum"
    capture sh -c '"$@" <data' sh "$mpiexec" "${on_both[@]}" -ppn 2 -n 4 -l -s 1-2 sh -c '[ $PMI_RANK = 2 ] || cksum'
    assert_lines "[0] 4294967295 0" "[1] $sum" "[3] 4294967295 0"
}

@test "options that once changed nothing take effect" {
    capture "$mpiexec" "${on_both[@]}" -n 2 -hybrid-hosts -enable-hostname-propagation sh -c 'echo $PMI_HOSTNAME $(pwd)'
    home=$(on n1 sh -c 'echo $HOME')
    assert_lines "n1 $home" "n2 $home"
    mkdir scratch
    launch -n 1 --tmpdir "$PWD/scratch" --report-pid pid --exec-agent 'env A=1' sh -c 'echo $A $OMPI_FILE_LOCATION'
    assert_prints "^1 $PWD/scratch/"
    assert_matches "$(<pid)" '^[0-9]+$'
    launch -n 2 --index-argv-by-rank sh -c 'echo $0'
    assert_lines sh-0 sh-1
}

@test "options that stand for variables and wrappers reach the ranks" {
    printf '#!/bin/sh\nTOOL=aps exec "$@"\n' >aps
    chmod +x aps
    echo 'env TOOL=file:1' >tools
    export A=1 B=2 PATH=$PATH:$PWD
    capture "$mpiexec" -prot -tune best -aps -gtoolfile tools -genvexcl A -n 1 -envexcl B \
        sh -c 'echo $TOOL $A $B $I_MPI_PRINT_PROT $I_MPI_TUNING_BIN' : -n 1 sh -c 'echo $TOOL $A $B'
    assert_lines 'aps 1 best' 'file 2'
    capture "$mpiexec" -ilp64 -trace -check_mpi -n 1 printenv LD_PRELOAD
    assert_prints '^libVTmc.so:libVT.so:libmpi_ilp64.so'
    launch --pmix-prefix /none -n 1 true
    assert_says_once '/none/lib/libpmix.so.2: no such file'
    launch --app-pmix-prefix /own -n 1 sh -c 'echo $PMIX_PREFIX $LD_LIBRARY_PATH'
    assert_prints '^/own /own/lib'
    launch --recoverable --disable-recovery -n 1 sh -c 'kill -9 $$' : -n 1 sleep 60
    assert_status 137
    capture sh -c 'tutti --set-sid --report-pid pid -n 1 sh -c "ps -o sid= \$(cat pid) | xargs"; true'
    assert_output "$(<pid)"
}
