# What is new in Slurm 23.11 and 24.11, and jobs as seen from the login node, which is head.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness
load hosts
load slurm

setup_file() {
    sandbox_setup_file
    task_prolog
    slurm_up 2 slurm24
}

teardown() {
    cancel_jobs
    sandbox_teardown
}

@test "MPI runs in an external launcher's step, unless the job may outlive a host" {
    need ompi4
    script srun <<<'echo "$SLURM_EXTERNAL_LAUNCHER,$SLURM_OOM_KILL_STEP" >>asked; exec srun "$@"'
    capture salloc -Q -N2 --gpus=5 --oom-kill-step=1 sh -ec 'tutti="tutti --launcher slurm --launcher-exec ./srun"
        $tutti "$0" 2 2; $tutti -H n1 --recoverable true; $tutti -H n1 --restarts 1 true' "$(program mpi_hello ompi4)"
    assert_passes
    assert_equal "$(xargs <asked)" '1,0 ,0 ,0'
}

@test "GPUs that were asked for by the task reach the ranks, in either kind of step" {
    check_gpu_requests
    check_gpu_requests --recoverable
}

@test "ranks get the step's environment" {
    check_step_environment
}

@test "ranks have what PyTorch Lightning asks of Slurm" {
    printf '%s\n' 'rank 0=n2 slot=0' 'rank 1=n1 slot=0' 'rank 2=n1 slot=0' >ranks
    capture salloc -Q -N2 -n16 tutti --rankfile ranks sh -c \
        'echo $SLURM_NTASKS $SLURM_NTASKS_PER_NODE $SLURM_NNODES $SLURM_NODELIST $SLURM_JOB_NODELIST'
    assert_lines '3 2 2 n2,n1 n[1-2]'{,,}
}

@test "Slurm's HYDRA_BOOTSTRAP is not taken for the user's choice" {
    capture salloc -Q -N1 sh -c 'mpiexec() { bash -c "exec -a mpiexec.hydra tutti $*"; }
        mpiexec -rmk user -hosts head -n 1 hostname
        I_MPI_HYDRA_BOOTSTRAP=ssh mpiexec -n 1 printenv SSH_CONNECTION'
    assert_status 0
    assert_prints '^head$' ' 22$'
}

@test "ps, logs, attach, kill and wait take the id of a batch job, and leave the host's other jobs alone" {
    local other
    : >other.out
    submit -w n1 -o other.out -- tutti "${IDLE[@]}"
    other=$id
    submit -N2 -- tutti --name second "${IDLE[@]}"
    eventually has_lines other.out ready 1
    eventually has_lines "$out" ready 2
    launch ps --json "$id"
    assert_json "$out" '.jobs | map([.name, .batch_job, .size])' "[[\"second\",\"$id\",2]]"
    launch logs "$id"
    assert_prints '^ready [0-9]+ n1$' '^ready [0-9]+ n2$'
    launch wait --timeout 0.1 "$id"
    assert_status 124
    start attach "$id"
    await_ready 2
    on head tutti kill --signal INT "$id"
    finish
    assert_status 130
    assert_says "Slurm job $id ended with status 130"
    launch ps "$id"
    assert_output "Slurm job $id ended with status 130 (FAILED)"
    launch kill "$id"
    assert_status 2
    launch ps "$other"
    assert_prints ': running, '
}

@test "an array's tasks are told apart, and those that are pending are waited for" {
    : >task.1
    submit --hold --array=1-2%1 -o 'task.%a' -- tutti sh -c \
        'echo "ready $SLURM_ARRAY_TASK_ID"; until [ -e stop ]; do sleep 0.05; done; exit $SLURM_ARRAY_TASK_ID'
    launch ps "$id"
    assert_output "Slurm job ${id}_[1-2%1] is pending (JobHeldUser)"
    launch kill --signal USR1 "${id}_2"
    assert_status 2
    assert_says 'is pending.*scancel'
    on head scontrol release "$id"
    eventually has_lines task.1 ready 1
    launch ps "$id"
    assert_prints "^Slurm job ${id}_1:" ': running, ' "^Slurm job ${id}_.*2.* is pending"
    launch logs "$id"
    assert_status 2
    assert_says 'is an array; name one of its tasks'
    launch logs "${id}_1"
    assert_output 'ready 1'
    touch stop
    launch wait "$id"
    assert_status 2
}

@test "kill cancels what is pending, which would otherwise start in the place of what it stops" {
    : >task.1
    submit --array=1-3%1 -o 'task.%a' -- tutti "${IDLE[@]}"
    eventually has_lines task.1 ready 1
    launch kill "${id}_3"
    assert_status 0
    assert_says_once "${id}_3 is cancelled"
    launch ps "${id}_2"
    assert_prints 'is pending'
    launch kill "$id"
    assert_status 0
    eventually queue_is_empty
    [[ ! -e task.2 ]]
}

@test "an id is not taken to a Slurm whose settings are missing" {
    capture env SLURM_CONF=/none timeout 30 tutti ps 123
    assert_status 2
    refute_says Slurm
}

@test "an id that is a job's name is no Slurm job's, and one that nobody knows is an error" {
    submit --hold -- true
    launch --name "$id" -n 1 sh -c 'exit 3'
    launch ps "$id"
    assert_prints 'ended with status 3'
    launch wait 999999
    assert_status 2
    assert_says 'no job 999999, neither on this host nor in Slurm'
    on head scancel "$id"
}
