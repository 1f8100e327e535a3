# The command lines that tools write for mpirun, Hydra and PRRTE, through the directories of commands.
# shellcheck disable=SC2016 # The ranks' shells expand these.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

setup() {
    sandbox_setup
    openmpi=${TUTTI%/*}/openmpi hydra=${TUTTI%/*}/hydra
    where=(sh -c 'echo "$TUTTI_RANK@$(hostname)"')
}

@test "Horovod's and SageMaker's lines for Open MPI" {
    need ompi4
    line=("$openmpi/mpirun" --allow-run-as-root --tag-output -np 4 -H 'n1:2,n2:2' -bind-to none -map-by slot -mca pml ob1
        -mca btl '^openib,ofi' -mca plm_rsh_args '-p 22' -mca plm_rsh_no_tree_spawn true -mca plm_rsh_num_concurrent 2
        -mca oob_tcp_if_include eth0 -mca orte_abort_on_non_zero_status 1 -x NCCL_DEBUG=WARN -x NCCL_DEBUG=INFO -x PATH)
    capture "${line[@]}" "$(program mpi_hello ompi4)" 4 2
    assert_passes
    capture "${line[@]}" --display-map --oversubscribe -verbose --timestamp-output --output-filename logs -bind-to socket \
        sh -c 'echo $NCCL_DEBUG $OMPI_MCA_pml ${OMPI_MCA_plm_rsh_args-consumed} $(cat /proc/$PPID/comm)'
    assert_status 0
    assert_prints '^n2: ranks 2-3' '^.*[0-9]\[1,3\]<stdout>:INFO ob1 consumed orted$'
    assert_matches "$(<logs/1/rank.3/stdout)" 'INFO ob1 consumed orted$'
}

@test "Horovod's line for MPICH" {
    need mpich5
    line=("$hydra/mpirun" -l -np 4 -ppn 2 -hosts 'n1,n2' -bind-to none -map-by slot -bootstrap=ssh
        -bootstrap-exec-args '-p 22' -iface eth0 -genv NCCL_SOCKET_IFNAME=eth0)
    capture "${line[@]}" "$(program mpi_hello mpich5)" 4 2
    assert_passes
    capture "${line[@]}" -outfile-pattern out sh -c 'echo $(hostname) $NCCL_SOCKET_IFNAME'
    assert_status 0
    assert_output ''
    assert_equal "$(grep -o 'n. eth0' out | sort | xargs)" 'n1 eth0 n1 eth0 n2 eth0 n2 eth0'
}

@test "Kubeflow's variables name the hosts" {
    printf 'n1.cluster.test slots=2\nn2.cluster.test\n' >hosts
    OMPI_MCA_orte_default_hostfile=$PWD/hosts OMPI_MCA_orte_keep_fqdn_hostnames=true OMPI_MCA_orte_set_default_slots=1 \
        OMPI_MCA_plm_rsh_args='-o ConnectionAttempts=10' capture "$openmpi/mpirun" -bind-to none -map-by slot "${where[@]}"
    assert_lines 0@n1 1@n1 2@n2
    assert_silent
    printf 'n1.cluster.test:2\nn2.cluster.test:2\n' >hosts
    I_MPI_HYDRA_HOST_FILE=$PWD/hosts I_MPI_PERHOST=1 HYDRA_LAUNCH_EXTRA_ARGS='-o ConnectionAttempts=10' \
        capture "$hydra/mpirun" "${where[@]}"
    assert_lines 0@n1 1@n2
}

@test "DeepSpeed's program for each rank" {
    local segments=() rank
    for rank in 0 1 2 3; do
        segments+=(: -n 1 -env RANK "$rank" sh -c 'echo $RANK $TUTTI_RANK $A$B $(hostname)')
    done
    capture "$hydra/mpirun" -ppn 2 -genv A=1 -genv B 2 -hosts n1,n2 "${segments[@]:1}"
    assert_lines '0 0 12 n1' '1 1 12 n1' '2 2 12 n2' '3 3 12 n2'
}

@test "nccl-tests' line keeps the program's own options" {
    getent_address() { on head getent ahostsv4 "$1" | awk '{ print $1; exit }'; }
    printf '%s\n' "$(getent_address n1)" "$(getent_address n2)" >hosts
    capture "$openmpi/mpirun" -x FI_PROVIDER=efa --hostfile hosts -N 2 --mca mtl ofi -mca mtl ofi --bind-to none \
        sh -c 'echo $(hostname) "$@"' - -g 1 -n 100
    assert_lines 'n1 -g 1 -n 100' 'n1 -g 1 -n 100' 'n2 -g 1 -n 100' 'n2 -g 1 -n 100'
    assert_silent
}

@test "OpenFOAM's line, in the background and with a large environment" {
    mkdir system
    printf 'n1 cpu=1\nn2 cpu=1\n' >system/machines
    printf '#!/bin/sh\nexec "$@"\n' >foamExec
    printf '#!/bin/sh\necho $(hostname) ${#FOAM_LARGE} ${FOAM_SETTINGS-unset} "$@"\n' >simpleFoam
    chmod +x foamExec simpleFoam
    FOAM_LARGE=$(printf '%0100000d' 0) PATH=$openmpi:$PWD:$PATH capture sh -c \
        'mpirun -np 2 -hostfile system/machines -x FOAM_SETTINGS foamExec simpleFoam -parallel >log 2>&1 & wait $!'
    assert_status 0
    assert_equal "$(grep -v '^tutti: FOAM_SETTINGS is not set' log | sort | xargs)" \
        'n1 100000 unset -parallel n2 100000 unset -parallel'
}

@test "Parsl's lines, with more ranks than the file has lines" {
    printf 'n1\nn1\nn2\nn2\n' >nodefile
    sort -u nodefile >unique
    echo 'hostname' >script
    local dir
    for dir in "$openmpi" "$hydra"; do
        PBS_JOBID=1.server PBS_NODEFILE=$PWD/nodefile \
            capture "$dir/mpiexec" --bind-to none -n 4 --hostfile unique sh script
        assert_lines n1 n1 n2 n2
        capture "$dir/mpiexec" -n 4 -ppn 2 -hosts n1,n2 bash script
        assert_lines n1 n1 n2 n2
    done
}

@test "PETSc's probes see one family at a time" {
    capture "$openmpi/mpiexec" -help all
    assert_prints '[-]-oversubscribe'
    capture "$openmpi/mpiexec" --oversubscribe -n 1 printenv
    assert_prints '^OMPI_COMM_WORLD_SIZE=1$'
    refute_prints MPIR_CVAR_CH3
    capture "$hydra/mpiexec" --oversubscribe -n 1 printenv
    assert_prints '^PMI_SIZE=1$'
    refute_prints OMPI_COMM_WORLD_SIZE
}

@test "RADICAL-Pilot's lines for mpiexec" {
    A=1 B=2 capture "$openmpi/mpiexec" -host n1,n1 -n 2 -host n2 -n 1 -envlist A sh -c 'echo $(hostname) $A${B-}'
    assert_lines 'n1 1' 'n1 1' 'n2 1'
}

@test "RADICAL-Pilot's lines for prte and prun" {
    printf 'n1 slots=2\nn2 slots=2\n' >hosts
    background "$openmpi/prte" --prefix /usr --report-uri uri --hostfile hosts
    dvm=$job
    await_output 'DVM ready'
    capture "$openmpi/prun" --dvm-uri "$(<uri)" --np 2 --map-by node:HWTCPUS:PE=4 --bind-to hwthread:overload-allowed \
        --host n2:1,n1:1 --pmixmca ptl_base_max_msg_size 1024 --verbose "${where[@]}"
    assert_lines 0@n2 1@n1
    capture "$openmpi/prun" --hnp file:uri --pmca plm_rsh_no_tree_spawn 1 -np 3 --cpus-per-proc 1 --use-hwthread-cpus \
        -host n1,n1,n2 sh -c 'exit 3'
    assert_status 3
    capture "$openmpi/prun" --terminate
    assert_status 0
    select_job "$dvm"
    finish 10
    assert_status 0
}

@test "Hydra's dialect lets other ranks finish, and hides Open MPI's variables" {
    capture "$hydra/mpiexec" -prepend-pattern '%r/%g/%z ' -n 2 \
        sh -c '[ $PMI_RANK = 1 ] && exit 3; sleep 0.3; echo ${OMPI_COMM_WORLD_SIZE-unset}'
    assert_status 3
    assert_output '0/0/%z unset'
}

@test "ranks go where Hydra itself puts them" {
    need mpiexec.hydra
    local options theirs
    for options in '-hosts n1,n2 -n 3' '-hosts n1:2,n2 -n 5' '-hosts n1,n2,n1 -n 4' '-hosts n1:2,n2' '-hosts n1,n2 -ppn 2'; do
        read -ra options <<<"$options"
        capture mpiexec.hydra "${options[@]}" sh -c 'echo "$PMI_RANK $(hostname)"'
        theirs=$(sort <<<"$output")
        capture "$hydra/mpiexec" "${options[@]}" sh -c 'echo "$PMI_RANK $(hostname)"'
        assert_equal "$(sort <<<"$output")" "$theirs"
    done
}
