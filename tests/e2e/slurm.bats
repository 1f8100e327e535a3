# Inside allocations of a real Slurm, where nobody may log in with ssh. TUTTI_TEST_SLURM=slurm24 picks that version.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness
load hosts
load slurm

setup_file() {
    sandbox_setup_file
    need nft ss
    task_prolog
    slurm_up 3
    : >"$CLUSTER_DIR/home/.ssh/authorized_keys"
}

teardown() {
    unwall
    cancel_jobs
    sandbox_teardown
}

@test "every MPI family runs in an allocation, with events" {
    need ompi4 ompi5 mpich5 pmix4
    capture salloc -Q -N3 --ntasks-per-node=2 sh -c 'for p; do tutti "$p" 6 3 || exit; done; tutti "$0"' \
        "$(program pmix_events pmix4)" "$(program mpi_hello ompi4)" "$(program mpi_hello ompi5)" \
        "$(program mpi_hello mpich5)"
    assert_status 0
    assert_equal "$(grep -c PASS <<<"$output")" 4
    assert_clean
}

@test "one step holds the daemons, and SLURM_ variables describe each rank" {
    capture salloc -Q -N2 --ntasks-per-node=2 -c2 tutti sh -c \
        'echo "$(hostname) $SLURM_STEP_ID $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_NTASKS $SLURM_CPUS_PER_TASK"'
    assert_lines 'n1 0 0 0 0 4 2' 'n1 0 1 1 0 4 2' 'n2 0 2 0 1 4 2' 'n2 0 3 1 1 4 2'
    assert_silent
}

@test "launches share an allocation, and choose hosts within it" {
    script meet <<<'touch "$1"; until [ -e "$2" ]; do sleep 0.05; done; echo "$1 $(hostname)"'
    capture salloc -Q -N3 sh -c 'tutti -H n3,n2 ./meet a b & tutti -H n2 ./meet b a; wait'
    assert_lines 'a n2' 'a n3' 'b n2'
}

@test "launches side by side take free slots" {
    script meet <<<'touch "$1"; until [ -e "$2" ]; do sleep 0.05; done; hostname'
    capture salloc -Q -N2 --ntasks-per-node=2 sh -c 'tutti -n 2 ./meet a b & tutti -n 2 ./meet b a; wait'
    assert_lines n1 n1 n2 n2
    assert_silent
}

@test "a heterogeneous job is one job" {
    need ompi4
    capture salloc -Q -N1 -n2 : -N2 -n2 tutti "$(program mpi_hello ompi4)" 4 3
    assert_passes
}

@test "ranks see all the GPUs that the job has on their host, however it asked for them" {
    local gpus=(sh -c 'echo "$(hostname) $CUDA_VISIBLE_DEVICES"')
    capture salloc -Q -N2 --ntasks-per-node=2 --gpus-per-task=1 tutti --gpus-per-rank 1 "${gpus[@]}"
    assert_lines 'n1 0' 'n1 1' 'n2 0' 'n2 1'
    capture salloc -Q -N3 --gpus=9 sh -c 'tutti "$@" && tutti -H n2 "$@"' - "${gpus[@]}"
    assert_lines 'n1 0,1,2,3' 'n2 0,1,2,3' 'n3 0' 'n2 0,1,2,3'
    capture salloc -Q -N1 --gpus=3 : -N1 -n2 --gpus-per-task=1 : -N1 tutti "${gpus[@]}"
    assert_lines 'n1 0,1,2' 'n2 0,1' 'n2 0,1' 'n3 '
}

@test "GPUs that were asked for by the task reach the ranks" {
    check_gpu_requests
}

@test "ranks get the step's environment" {
    check_step_environment
}

@test "ps, logs and kill reach a detached job in a batch job from the login node" {
    submit -N2 -- sh -c 'job=$(tutti --detach "$@") && exec tutti attach "$job"' - "${IDLE[@]}"
    eventually has_lines "$out" ready 2
    launch logs --rank 1 "$id"
    assert_prints '^ready [0-9]+ n2$'
    refute_prints n1
    launch ps "$id"
    assert_silent
    assert_prints 'running.* from n1: sh' '^  1 +n2 '
    launch kill "$id"
    assert_status 0
    launch wait "$id"
    assert_status 143
}

@test "when srun refuses, its words and the command are shown" {
    capture salloc -Q -N2 env SLURM_JOB_ID=999999 tutti true
    assert_status 125
    assert_says_once 'n1, n2: srun .*(Invalid job id|expired)'
    assert_says 'the command was: srun --nodelist=n1,n2 '
}

@test "a node without tutti is named, and a launcher without an address" {
    capture salloc -Q -N2 sh -c 'tutti --interfaces ib7 true; echo $?; tutti --remote-tutti /missing true'
    assert_status 125
    assert_output 125
    assert_says 'matches --interfaces' 'n1, n2: .*must connect to the launcher'
    assert_says_once 'n1, n2: tutti was not found at /missing'
}

@test "a node whose slurmd does not answer is named, and no other" {
    background salloc -Q -N3 sh -c 'echo waiting; until [ -e go ]; do sleep 0.05; done; tutti true'
    await_output waiting
    wall n1 'tcp dport 6818 reject with tcp reset'
    touch go
    finish 40
    assert_status 125
    assert_says_once 'cannot start on n1: srun could not launch its daemon: .*[Cc]onnection'
    refute_says 'cannot start on.*\bn[23]\b'
}

@test "daemons form a tree, and a lost one does not end the step" {
    background salloc -Q -N3 tutti --recoverable --fanout 1 "${COUNT[@]}"
    await_ready 3
    eventually linked n3 n2
    kill -KILL "$(supervisor_on n2)"
    await_says 'n2.*SIGKILL'
    eventually linked n3 n1
    still_counts n3
    touch stop
    finish
    assert_status 0
    assert_counts n1 n3
    assert_clean
}

@test "suspend and resume cost no job" {
    background salloc -Q -N2 tutti --host-timeout 2 "${COUNT[@]}"
    await_ready 2
    on head sh -c 'scontrol suspend "$(squeue -h -o %i)"'
    await_says 'waiting for'
    sleep 2
    on head sh -c 'scontrol resume "$(squeue -h -o %i)"'
    still_counts n1
    touch stop
    finish
    assert_status 0
    assert_counts n1 n2
}

@test "Slurm's signals reach each rank once, and leave it time" {
    script rank <<'END'
trap 'echo "warned $TUTTI_RANK"' USR1
trap 'echo "ending $TUTTI_RANK"; left=15' TERM
echo ready
left=-1
while ((left--)); do read -rt 0.1 <> <(:); done
echo "saved $TUTTI_RANK"
END
    submit -N2 -- tutti ./rank
    eventually has_lines "$out" ready 2
    on head scancel --signal=USR1 "$id"
    eventually has_lines "$out" warned 2
    on head scancel "$id"
    eventually has_lines "$out" saved 2
    assert_equal "$(grep -E '^(warned|ending)' "$out" | sort | xargs)" 'ending 0 ending 1 warned 0 warned 1'
    assert_clean
}

@test "a batch job gets the launcher's status" {
    capture sbatch -Q --wait -N2 -o /dev/null --wrap 'tutti sh -c "[ \$TUTTI_RANK = 1 ] && exit 3; exec sleep 60"'
    assert_status 3
}

@test "a killed launcher leaves nothing in the allocation" {
    background salloc -Q -N2 sh -c 'tutti "$@" & echo $! >launcher; sleep 60' - "${IDLE[@]}"
    await_ready 2
    kill -KILL "$(<launcher)"
    no_tutti() { cluster procs | awk '$3 ~ /(tutti|srun|slurmstepd:)$/ && $2 !~ /^Z/ { left = 1 } END { exit left }'; }
    within 10 no_tutti
    gone "${ready[0]}"
    gone "${ready[1]}"
}

@test "a pool grows within an allocation" {
    capture salloc -Q -N2 sh -ec 'tutti pool start p -H n1 >&2; tutti pool add p n2 >&2
        tutti run --pool p -n 2 hostname; tutti pool stop p >&2'
    assert_status 0
    assert_lines n1 n2
    assert_clean
}

@test "a pool ends with its allocation" {
    capture salloc -Q -N2 tutti pool start p
    assert_status 0
    eventually queue_is_empty
    assert_clean
}

@test "several slurmd on one machine are separate hosts" {
    need ompi4 ompi5
    cluster_up 0
    cp "$FILE_SANDBOX/cluster/munge.key" "$CLUSTER_DIR"
    echo CgroupPlugin=cgroup/v1 >"$CLUSTER_DIR/cgroup.conf"
    {
        sed "/^NodeName/d; /^GresTypes/d; /^PluginDir/d; s|$FILE_SANDBOX/cluster|$CLUSTER_DIR|; s|^SlurmdSpoolDir.*|&.%n|" \
            "$FILE_SANDBOX/cluster/slurm.conf"
        echo 'SlurmdPidFile=/run/slurmd.%n.pid'
        echo 'NodeName=s[1-2] NodeHostname=head Port=[7001-7002] CPUs=2'
    } >"$CLUSTER_DIR/slurm.conf"
    cluster exec head sh -ec 'munged --force --key-file="$CLUSTER_DIR/munge.key" --seed-file=/run/munge/seed \
        --log-file=/run/munge/log; slurmctld; slurmd -N s1; slurmd -N s2' >services.log 2>&1
    local library
    for library in ompi4 ompi5; do
        capture salloc -Q -N2 -n4 tutti "$(program mpi_hello "$library")" 4 2
        assert_passes
        assert_silent
    done
    capture salloc -Q -N2 -n2 tutti sh -c 'mkdir "$TMPDIR/mine"'
    assert_status 0
    assert_clean
}
