# Launches that share one allocation. The batch systems are their variables alone; slurm.bats has a real one.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness
load hosts

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

# allocate SLOTS: an LSF job with so many, and two GPUs, on each of n1 and n2.
allocate() {
    script lsf/blaunch <<<'exec "$CLUSTER_DIR/agent" "$1" "export CUDA_VISIBLE_DEVICES=0,1;" "${@:2}"'
    export LSB_JOBID=7 LSB_MCPU_HOSTS="n1 $1 n2 $1" LSF_BINDIR=$PWD/lsf
}

# hold N OPTION...: starts N ranks that stay.
hold() {
    start -n "$@" "${IDLE[@]}"
    await_ready "$1"
}

hosts_of() { awk '$1 == "ready" { print $3 }' "$@" | sort | xargs; }

cpus_of() { awk '/^Cpus_allowed_list/ { print $2 }' "/proc/$1/status"; }

is_bound_to() { [[ $(cpus_of "$1") == "$2" ]]; }

@test "a second launch takes the free slots under PBS, LSF and Grid Engine" {
    printf '%s\n' n1 n1 n2 n2 >pbs
    printf '%s\n' 'n1 2 all.q@n1 UNDEFINED' 'n2 2 all.q@n2 UNDEFINED' >sge
    local system words
    for system in "PBS_JOBID=1.server PBS_NODEFILE=$PWD/pbs" "LSB_JOBID=1 LSB_DJOB_HOSTFILE=$PWD/pbs" \
        "JOB_ID=1 SGE_ROOT=/sge PE_HOSTFILE=$PWD/sge"; do
        read -ra words <<<"$system"
        background env "${words[@]}" "$TUTTI" --agent "$CLUSTER_DIR/agent" -n 2 "${IDLE[@]}"
        await_ready 2
        assert_equal "$(hosts_of "$out")" 'n1 n1'
        capture env "${words[@]}" "$TUTTI" --agent "$CLUSTER_DIR/agent" -n 2 hostname
        assert_lines n2 n2
        assert_silent
    done
}

@test "launches that start at the same instant fill the allocation evenly" {
    allocate 4
    background sh -c 'for i in 1 2 3 4 5 6 7 8; do tutti -n 1 "$@" & done; wait' sh "${IDLE[@]}"
    await_ready 8
    assert_equal "$(hosts_of "$out")" 'n1 n1 n1 n1 n2 n2 n2 n2'
    assert_equal "$(<"$err")" ''
}

@test "a launch keeps its size when too few slots are free, and says that it overlaps" {
    allocate 2
    hold 2
    launch hostname
    assert_lines n1 n1 n2 n2
    assert_says_once 'overlaps another on n1:'
    launch -n 3 hostname
    assert_lines n1 n2 n2
    assert_says_once 'overlaps another on n1:'
}

@test "the slots of a killed launch are free, and those of another allocation do not count" {
    allocate 2
    hold 2
    local first=$job head
    head=$(head_pid)
    LSB_JOBINDEX=2 launch -n 2 hostname
    assert_lines n1 n1
    kill -KILL "$first"
    eventually gone "$head"
    launch -n 2 hostname
    assert_lines n1 n1
    assert_silent
}

@test "a launch moves only as far as its options allow" {
    allocate 2
    hold 2
    launch -n 2 --ppn 1 hostname
    assert_lines n1 n2
    assert_says overlaps
    launch -n 1 -H n1 hostname
    assert_output n1
    assert_says overlaps
    printf '%s\n' n1 n2 >order
    launch -n 1 --map-by seq:file=order hostname
    assert_output n1
    ln -s "$TUTTI" mpiexec.hydra
    capture ./mpiexec.hydra -n 2 hostname
    assert_lines n2 n2
}

@test "a batch and a pool keep off another launch's slots, and it off theirs" {
    allocate 2
    hold 2
    local first=$job
    printf -- '-n 1 hostname\n%.0s' 1 2 3 4 5 6 >tasks
    launch batch tasks
    assert_status 0
    assert_equal "$(grep -c 'n2$' <<<"$output")" 6
    refute_says overlaps
    launch pool start shared
    hold 2 --pool shared
    assert_equal "$(hosts_of "$out")" 'n2 n2'
    select_job "$first"
    kill -TERM "$first"
    finish
    launch -n 3 hostname
    assert_lines n1 n1 n2
    assert_says 'overlaps another on n2:'
}

@test "launches on one host get different cores, and the first gets its own back" {
    local cores all first second
    cores=$(lscpu -p=socket,core | grep -v '^#' | sort -u | wc -l)
    ((cores >= 2)) || skip 'needs two cores'
    allocate 2
    hold 1
    first=${ready[0]} all=$(cpus_of "${ready[0]}")
    assert_equal "$all" "$(cpus_of $$)"
    hold 1
    second=${ready[0]}
    apart() { ((!(0x$(taskset -p "$1" | awk '{ print substr($NF, length($NF) - 14) }') & \
        0x$(taskset -p "$2" | awk '{ print substr($NF, length($NF) - 14) }')))); }
    eventually apart "$first" "$second"
    kill -TERM "$job"
    eventually is_bound_to "$first" "$all"
}

@test "launches get different GPUs, on another host if need be" {
    allocate 8
    local gpu=(--gpus-per-rank 1 sh -c 'echo "ready $$ $(hostname):$CUDA_VISIBLE_DEVICES"; exec sleep "$0"') seen=()
    for _ in 1 2 3 4; do
        start -n 1 "${gpu[@]}" 60
        await_ready 1
        seen+=("$out")
    done
    assert_equal "$(hosts_of "${seen[@]}")" 'n1:0 n1:1 n2:0 n2:1'
    launch -n 1 "${gpu[@]}" 0
    assert_status 0
    assert_says 'overlaps another on n1: .*GPUs'
}

@test "the head answers while the file of claims does not" {
    need python3
    allocate 1
    # A lease on a file holds up whoever opens it.
    background python3 -c 'import fcntl, os, signal, time
signal.signal(signal.SIGIO, lambda *_: print("opened", flush=True))
os.makedirs(f"/run/tmp/tutti-{os.getuid()}", 0o700, True)
fcntl.fcntl(os.open(f"/run/tmp/tutti-{os.getuid()}/slots.claims", os.O_CREAT | os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("leased", flush=True)
time.sleep(60)'
    await_output leased
    local holder=$job launcher
    start hostname
    launcher=$job
    select_job "$holder"
    await_output opened
    launch ps
    assert_prints ': waiting, .* hostname$'
    kill -- "-$holder"
    select_job "$launcher"
    finish
    assert_lines n1 n2
}
