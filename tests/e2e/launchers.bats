# Emulated hosts, and the batch systems that are tested with stand-ins for their commands.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness
load hosts

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

@test "emulated hosts are separate nodes to every MPI family" {
    local library
    for library in ompi4 ompi5 mpich5; do
        need "$library"
        launch --launcher local -H alpha:2,beta:2 "$(program mpi_hello "$library")" 4 2
        assert_passes
        assert_silent
    done
    assert_clean
}

@test "a job outlives an emulated host that is killed and one that freezes" {
    start --launcher local -H a:1,b:1,c:1 --recoverable --host-timeout 2 sh -c \
        'echo "ready $$ $TUTTI_RANK"; until [ -e stop ]; do sleep 0.05; done; echo "finished $TUTTI_RANK"'
    await_ready 3
    local frozen
    frozen=$(supervisor_on 1)
    kill -KILL "$(supervisor_on 0)"
    kill -STOP "$frozen"
    await_says 'lost a: .*SIGKILL'
    await_says 'lost b: '
    eventually gone "$frozen"
    touch stop
    finish
    assert_status 0
    assert_equal "$(grep finished <<<"$output")" 'finished 2'
    assert_clean
}

@test "a supervisor on this host that is stopped is killed, and leaves nothing" {
    start --host-timeout 1 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill -STOP "$(parent "${ready[0]}")"
    finish
    assert_status 125
    eventually gone "${ready[0]}"
    assert_clean
}

@test "PBS: pbs_tmrsh starts the daemons, though it passes no streams on" {
    script bin/pbs_tmrsh <<'END'
echo "$1" >>called
exec "$ROOT/tests/cluster" exec "$1" setsid -w env -u PBS_NODEFILE -u PATH "${@:2}" </dev/null >>job-output 2>&1
END
    printf '%s\n' head n1 n1 n2 >nodes
    export ROOT
    PATH=$PWD/bin:$PATH PBS_JOBID=1.server PBS_ENVIRONMENT=PBS_BATCH PBS_NODEFILE=$PWD/nodes launch hostname
    assert_lines head n1 n1 n2
    assert_equal "$(sort called | xargs)" 'n1 n2'
    [[ ! -s job-output ]]
    assert_equal "$(ls -A "$CLUSTER_DIR/home")" .ssh
    assert_clean
}

@test "PBS: a daemon's failure leads to where its words are" {
    script bin/pbs_tmrsh <<<'exec "${@:2}" </dev/null &>/dev/null'
    echo n1 >nodes
    PATH=$PWD/bin:$PATH PBS_JOBID=1.server PBS_NODEFILE=$PWD/nodes launch --remote-tutti /missing hostname
    assert_status 125
    assert_says 'n1: pbs_tmrsh exited with status 127' "in the job's error file"
}

@test "PBS: ranks stay in the job's session, by which PBS knows them, and go on after it has stopped them all" {
    echo head >nodes
    script job <<'END'
rank='ps -o sid= -p $$'
echo $$
tutti sh -c "$rank"
tutti wait "$(tutti --detach -q sh -c "$rank >detached")" && cat detached
tutti pool start p >&2 && tutti run --pool p sh -c "$rank" && tutti pool stop p >&2
tutti sh -c 'echo "ready $$"; until [ -e stop ]; do sleep 0.05; done'
END
    PBS_JOBID=1.server PBS_NODEFILE=$PWD/nodes background setsid -w ./job
    await_ready 1
    local session
    session=$(head -n 1 "$out")
    assert_equal "$(head -n 4 "$out" | xargs)" "$session $session $session $session"
    pkill -STOP -s "$session"
    eventually stopped "${ready[0]}"
    touch stop
    pkill -CONT -s "$session"
    finish
    assert_status 0
}

@test "PBS: ranks of an interactive job have no terminal, and it interrupts them once" {
    echo head >nodes
    terminal_open
    enter "PBS_JOBID=1 PBS_NODEFILE=nodes tutti sh -c 'echo tty \$(ps -o tty= -p \$\$); read -r a; echo got \$a; exec sleep 60'"
    await_output '^tty \?'
    enter typed
    await_output '^got typed'
    press ctrl-c
    await_prompt
    assert_status 130
}

@test "Slurm: a failure of a range of nodes is one of each" {
    script bin/srun <<<'echo "srun: error: Node failure on n[1-2]" >&2; exec sleep 60'
    PATH=$PWD/bin:$PATH SLURM_JOB_ID=1 SLURM_JOB_NODELIST='n[1-2]' launch hostname
    assert_status 125
    assert_says_once 'n1, n2: Slurm reports that the node has failed'
}

@test "Slurm: accounting tells of a job that the controller has forgotten, and a silent controller is named" {
    script bin/scontrol <<<'echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1'
    script bin/sacct <<<'printf "%s\n" "7_0|8|0:0|COMPLETED" "7_1|7|0:0|CANCELLED by 1000"'
    PATH=$PWD/bin:$PATH capture env -u SLURM_CONF tutti wait 7
    assert_status 143
    assert_says_once 'Slurm job 7_1 ended with status 143 \(CANCELLED\)'
    script bin/scontrol <<<'echo "slurm_load_jobs error: Unable to contact slurm controller" >&2; exit 1'
    PATH=$PWD/bin:$PATH capture env -u SLURM_CONF tutti ps 7
    assert_status 125
    assert_says 'cannot ask Slurm about job 7: .*Unable to contact'
}

@test "LSF: blaunch starts the daemons, and its refusal is shown" {
    script bin/blaunch <<'END'
[[ $1 != n3 ]] || { echo 'not in the allocation' >&2; exit 1; }
echo "$1" >>called
exec "$CLUSTER_DIR/agent" "$@"
END
    PATH=$PWD/bin:$PATH LSB_JOBID=1 LSB_MCPU_HOSTS='n1 2 n2 1' launch hostname
    assert_lines n1 n1 n2
    assert_equal "$(sort called | xargs)" 'n1 n2'
    PATH=$PWD/bin:$PATH LSB_JOBID=1 LSB_MCPU_HOSTS='n1 1 n3 1' launch hostname
    assert_status 125
    assert_says 'n3: blaunch exited with status 1: not in the allocation' 'the command was: blaunch n3 '
    assert_clean
}

@test "Grid Engine: qrsh -inherit starts the daemons, or ssh where there is none" {
    script bin/qrsh <<'END'
echo "$1 $2" >>called
exec "$CLUSTER_DIR/agent" "${@:2}"
END
    printf '%s\n' 'n1 1 all.q@n1 UNDEFINED' 'n2 1 all.q@n2 UNDEFINED' >nodes
    local job_of_sge=(env JOB_ID=1 SGE_ROOT=/sge ARC=lx-amd64 "PE_HOSTFILE=$PWD/nodes")
    PATH=$PWD/bin:$PATH capture "${job_of_sge[@]}" "$TUTTI" hostname
    assert_lines n1 n2
    assert_equal "$(sort called | xargs)" '-inherit n1 -inherit n2'
    capture "${job_of_sge[@]}" "$TUTTI" sh -c 'echo "$(hostname) ${SSH_CLIENT:+by ssh}"'
    assert_lines 'n1 by ssh' 'n2 by ssh'
    assert_clean
}

@test "qrsh and blaunch are found in their system's directory when PATH lacks them" {
    script sge/bin/lx-amd64/qrsh <<<'echo qrsh >>called; exec "$CLUSTER_DIR/agent" "${@:2}"'
    script lsf/blaunch <<<'echo blaunch >>called; exec "$CLUSTER_DIR/agent" "$@"'
    echo 'n1 1 all.q@n1 UNDEFINED' >nodes
    JOB_ID=1 SGE_ROOT=$PWD/sge ARC=lx-amd64 PE_HOSTFILE=$PWD/nodes launch hostname
    assert_output n1
    LSB_JOBID=1 LSF_BINDIR=$PWD/lsf LSB_MCPU_HOSTS='n2 1' launch hostname
    assert_output n2
    assert_equal "$(xargs <called)" 'qrsh blaunch'
}

@test "a daemon refuses orders that are none" {
    capture "$TUTTI" daemon <<<'ffffffff and so on'
    assert_status 125
    assert_says 'no orders'
}
