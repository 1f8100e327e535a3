# What the tests under Slurm share.
# shellcheck disable=SC2016,SC2034,SC2154 # The ranks' shell expands these; the harness sets the rest.

queue_is_empty() { [[ -z $(on head squeue -h) ]]; }

cancel_jobs() {
    on head scancel --user=root --signal=KILL --full
    eventually queue_is_empty
}

# submit OPTION... -- COMMAND...: runs COMMAND as a batch job, and sets id and out.
submit() {
    local options=()
    until [[ $1 == -- ]]; do options+=("$1") && shift; done
    out=$PWD/batch.out
    : >"$out"
    id=$(on head sbatch --parsable -o "$out" "${options[@]}" --wrap "exec $(printf '%q ' "${@:2}")")
}

# Has the TaskProlog of slurm.conf export what a site's might, for jobs with SITE set.
task_prolog() {
    script "$FILE_SANDBOX/prolog" <<'END'
[[ $SITE ]] || exit 0
echo "export SLINGSHOT_VNIS=$SLURMD_NODENAME"
echo "export SITE=changed"
echo "export ASKED=site"
END
    export CLUSTER_SLURM_CONF=TaskProlog=$FILE_SANDBOX/prolog
}

# Ranks get what the step has added or changed, but nothing that describes the daemons' step.
check_step_environment() {
    SITE=launcher capture salloc -Q -J mine -N2 -n4 tutti -x ASKED=user -H n2:1,n1:1 sh -c \
        'echo $SLINGSHOT_VNIS $SITE $ASKED $SLURM_JOB_NAME $SLURM_JOB_UID $SLURM_JOB_NUM_NODES \
        $SLURM_CPU_BIND $SLURM_DISTRIBUTION $SLURM_EXTERNAL_LAUNCHER $SLURM_OOM_KILL_STEP'
    assert_lines 'n1 changed user mine 0 2' 'n2 changed user mine 0 2'
}

# check_gpu_requests TUTTI_OPTION...
check_gpu_requests() {
    local gpus=(tutti "$@" --gpus-per-rank 1 sh -c 'echo "$(hostname) $CUDA_VISIBLE_DEVICES"')
    capture salloc -Q -N2 --ntasks-per-node=2 --gpus-per-task=1 --cpus-per-gpu=1 "${gpus[@]}"
    assert_lines 'n1 0' 'n1 1' 'n2 0' 'n2 1'
    assert_silent
    capture salloc -Q -N1 -n2 --ntasks-per-gpu=1 "${gpus[@]}"
    assert_lines 'n1 0' 'n1 1'
}
