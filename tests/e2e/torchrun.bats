# tutti as torchrun, --torch-env, and what JAX reads. Most ranks are shells, since importing torch takes seconds.
# shellcheck disable=SC2016 # The ranks' shells expand these.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

setup() {
    sandbox_setup
    ln -s "$TUTTI" torchrun
    export TUTTI_KEY=8c1f5be2a94d07736e5d0c4b19f8a2e6
    unset OMP_NUM_THREADS
}

torchrun() { capture ./torchrun "$@"; }

# shell SCRIPT OPTION...
shell() { torchrun "${@:2}" --no-python sh -c "$1"; }

# on_both COMMAND...: runs it on n1 and n2, each with its digit of ORDER (10) in place of @I, and joins their output.
on_both() {
    local order=${ORDER:-10} first other
    ON=n1 background "${@//@I/${order:0:1}}"
    first=$job
    ON=n2 capture "${@//@I/${order:1}}"
    assert_status 0
    other=$output
    select_job "$first"
    finish
    assert_status 0
    output=$other$'\n'$output
}

@test "torchrun's ranks get its variables, and none of an outer launcher's" {
    RANK=7 MASTER_ADDR=elsewhere MASTER_PORT=1 TORCHELASTIC_USE_AGENT_STORE=True HYDRA_HOST_FILE=absent \
        shell 'echo $RANK/$WORLD_SIZE $LOCAL_RANK $ROLE_NAME $MASTER_ADDR $((MASTER_PORT > 1)) $OMP_NUM_THREADS \
            $TORCH_NCCL_ASYNC_ERROR_HANDLING $TORCHELASTIC_USE_AGENT_STORE $TORCHELASTIC_MAX_RESTARTS ${TUTTI_KEY-}' \
        --standalone --nproc_per_node=2 --role trainer --max-r 3
    assert_lines '0/2 0 trainer localhost 1 1 1 False 3' '1/2 1 trainer localhost 1 1 1 False 3'
    assert_silent

    TORCH_NCCL_ASYNC_ERROR_HANDLING=0 shell 'echo $WORLD_SIZE $MASTER_ADDR:$MASTER_PORT $TORCHELASTIC_RUN_ID \
        ${OMP_NUM_THREADS-unset} $TORCH_NCCL_ASYNC_ERROR_HANDLING' --master_port 1234 --rdzv-id seven
    assert_output '1 127.0.0.1:1234 seven unset 0'

    shell 'echo $MASTER_ADDR' --rdzv-backend c10d --rdzv-endpoint localhost:0 --nnodes 1:1
    assert_output localhost
}

@test "torchrun runs the Python of PATH, and leaves the script its arguments" {
    mkdir bin
    printf '#!/bin/sh\necho "${0##*/}" "$@"\n' | tee bin/python >other
    chmod +x bin/python other
    PATH=$PWD/bin:$PATH torchrun --nproc-per-node 2 train.py --nnodes 3 : -m '--rank=${local_rank}' '$local_ranks'
    assert_lines 'python -u train.py --nnodes 3 : -m --rank='{0,1}' $local_ranks'
    PYTHON_EXEC=./other torchrun -m package.train -- -- x
    assert_output 'other -u -m package.train -- x'
}

@test "PET_ variables give torchrun's defaults" {
    PET_NPROC_PER_NODE=2 PET_NO_PYTHON=1 PET_MODULE=0 PET_ROLE=ignored torchrun --role typed printenv ROLE_NAME
    assert_lines typed typed
    PET_NNODES=two torchrun train.py
    assert_status 2
    assert_says PET_NNODES
}

@test "torchrun counts the GPUs that are visible, and the CPUs that it may use" {
    export HWLOC_SYNTHETIC='core:2 pu:2'
    CUDA_VISIBLE_DEVICES=5,3,1 shell 'echo $LOCAL_RANK $CUDA_VISIBLE_DEVICES' --nproc-per-node gpu
    assert_lines {0,1,2}' 5,3,1'
    CUDA_VISIBLE_DEVICES=5,3 shell 'echo $LOCAL_RANK $CUDA_VISIBLE_DEVICES' --nproc-per-node auto --virtual-local-rank
    assert_lines '0 5' '0 3'
    assert_silent
    CUDA_VISIBLE_DEVICES='' shell 'echo $WORLD_SIZE' --nproc-per-node auto
    assert_lines 4 4 4 4
    CUDA_VISIBLE_DEVICES='' shell true --nproc-per-node gpu
    assert_status 2
    assert_says 'no GPU is visible'
    unset HWLOC_SYNTHETIC
    capture taskset -c "$(grep -oP 'Cpus_allowed_list:\s*\K\d+' /proc/self/status)" ./torchrun --nproc-per-node cpu \
        --no-python printenv WORLD_SIZE
    assert_output 1
}

@test "torchrun's logs are laid out by try and local rank" {
    shell 'echo out $RANK; echo err $RANK >&2' --nproc-per-node 3 --log-dir 'logs%r' -r 0:1,1:3 --tee=1:2 \
        --rdzv-backend c10d --rdzv-id seven
    assert_output 'out 2'
    assert_equal "$(sort <<<"$stderr")" "$(printf '%s\n' '[default1]:err 1' 'err 0' 'err 2' | sort)"
    assert_equal "$(cd logs%r/seven_*/ && grep -r '' . | sort)" "$(printf './attempt_0/%s\n' \
        '0/stdout.log:out 0' '1/stderr.log:err 1' '1/stdout.log:out 1')"

    TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE='%r ${role_name}/$rank:' shell \
        'echo try $TORCHELASTIC_RESTART_COUNT; [ $TORCHELASTIC_RESTART_COUNT = 1 ]' -t1 --log_dir logs --max-restarts 1
    assert_lines '%r default/0:try '{0,1}
    assert_equal "$(cat logs/*/attempt_1/0/stdout.log)" 'try 1'

    mkdir temp
    capture env "TMPDIR=$PWD/temp" ./torchrun -r 3 --no-python echo kept
    assert_says "the logs are in $PWD/temp/torchelastic_"
    assert_equal "$(cat temp/*/attempt_0/0/stdout.log)" kept
}

@test "ranks that torchrun's filter hides may write without end" {
    shell 'if [ $RANK = 1 ]; then echo shown; else head -c 20M /dev/zero; fi' --nproc-per-node 2 --local_ranks_filter 1
    assert_status 0
    assert_output shown
    assert_clean
}

@test "torchrun names what it cannot do" {
    local line why words
    while IFS='|' read -r line why; do
        read -ra words <<<"$line"
        torchrun "${words[@]}" </dev/null
        assert_status 2
        assert_says "$why"
    done <<'END'
--nproc-per-node 2|no script
--nproc-per-node --standalone a.py|needs N
--nproc-per-node 0 a.py|--nproc-per-node
--rdzv x a.py|could be any of --rdzv-backend
--nprocs 2 a.py|unknown option '--nprocs'
--nnodes 3:2 a.py|--nnodes
--nnodes 2 --standalone a.py|one host
--nnodes 2 --node-rank 2 a.py|--node-rank
--nnodes 2 --rdzv-backend etcd a.py|use c10d
--nnodes 2 --rdzv-endpoint n1:port a.py|--rdzv-endpoint
--nnodes 2 --rdzv-conf timeout a.py|KEY=VALUE
--tee 4 a.py|--tee
--tee 3 --log-dir /dev/zero/logs a.py|cannot make a directory
--logs-specs mine a.py|not supported
--signals-to-handle SIGTERM,SIGWINCH a.py|SIGWINCH
-m --no-python a|cannot be combined
END
}

@test "torchrun takes tutti's own options too" {
    shell 'exit 3' --report report.json --name mine
    assert_status 3
    assert_json report.json .name mine
}

@test "Kubeflow's variables make one job, with a port of its own for rank 0" {
    ORDER=01 on_both env PET_NNODES=2 PET_NPROC_PER_NODE=2 PET_NODE_RANK=@I PET_MASTER_ADDR=n1 PET_MASTER_PORT=23456 \
        MASTER_ADDR=n1 MASTER_PORT=23456 WORLD_SIZE=2 RANK=@I ./torchrun --no-python \
        sh -c 'echo $(hostname) $RANK/$WORLD_SIZE $GROUP_RANK $((MASTER_PORT == 23456))'
    assert_lines 'n1 '{0,1}'/4 0 0' 'n2 '{2,3}'/4 1 0'
}

@test "under c10d, torchrun follows --node-rank but does not need it" {
    line=(./torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint n1 --rdzv-id 7 --node-rank @I --no-python
        sh -c 'echo $(hostname) $RANK/$WORLD_SIZE $TORCHELASTIC_RUN_ID')
    on_both "${line[@]}"
    assert_lines 'n1 1/2 7' 'n2 0/2 7'
    ORDER=00 on_both "${line[@]}"
    assert_prints ' 0/2 7' ' 1/2 7'
}

@test "under static, node 0 is the head although --master-addr is none of its own" {
    need ip
    on n1 ip route add local 198.18.200.1 dev lo # as with NAT, no interface has it
    on n2 ip route add 198.18.200.1 via "$(on n1 getent hosts n1 | cut -d ' ' -f 1)"
    ORDER=01 on_both ./torchrun --nnodes 2 --node-rank @I --master-addr 198.18.200.1 --start-timeout 20 --no-python \
        sh -c 'echo $RANK/$WORLD_SIZE $MASTER_ADDR'
    assert_lines {0,1}'/2 198.18.200.1'
}

@test "the --local-addr of rank 0's host is the MASTER_ADDR" {
    on_both ./torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint n1 --node-rank @I --local-addr fast@I --no-python \
        sh -c 'echo $RANK/$WORLD_SIZE $MASTER_ADDR'
    assert_lines {0,1}'/2 fast0'
}

@test "MASTER_PORT is free on rank 0's host" {
    need python3
    ON=n2 background prlimit --nofile=12000 python3 -c 'import socket, time
held = [socket.create_server(("", port)) for port in range(20000, 30000) if port != 24321]
print("ready", flush=True)
time.sleep(60)'
    await_output ready
    launch -H n2:1,n1:1 --agent "$CLUSTER_DIR/agent" --torch-env printenv MASTER_PORT
    assert_lines 24321 24321
}

@test "each host keeps the logs of its own ranks, try by try" {
    ORDER=12 on_both ./torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint n1 --nproc-per-node @I --log-dir logs@I \
        --tee 1 --max-restarts 1 --no-python sh -c '[ $TORCHELASTIC_RESTART_COUNT = 1 ] && echo $RANK/$WORLD_SIZE'
    assert_lines '[default0]:0/3' '[default0]:1/3' '[default1]:2/3'
    assert_equal "$(cat logs2/none_*/attempt_1/{0,1}/stdout.log)" $'1/3\n2/3'
    assert_equal "$(ls logs1/none_*/attempt_1)" 0
}

@test "a pod that was not told to join says that it runs alone" {
    PET_NNODES=1:4 launch -n 1 true
    assert_status 0
    assert_says_once 'PET_NNODES=1:4.*--join'
    WORLD_SIZE=2 MASTER_ADDR=n1 launch -n 1 true
    assert_says 'WORLD_SIZE=2.*--join'
    PET_NNODES=1 launch -n 2 --torch-env tutti -n 1 true
    assert_silent
    PET_NNODES=2 launch -H n1:1,n2:1 true
    assert_silent
}

@test "--torch-env binds no rank unless asked, and gives each its share of threads" {
    export HWLOC_SYNTHETIC='package:2 core:4 pu:2'
    launch -n 2 --torch-env --report-bindings printenv OMP_NUM_THREADS
    assert_lines 4 4
    assert_says 'rank 0.*not bound' 'rank 1.*not bound'
    launch -n 4 --torch-env --bind-to socket printenv OMP_NUM_THREADS
    assert_lines 2 2 2 2
    launch -n 1 --torch-env --cpus-per-rank 3 printenv OMP_NUM_THREADS
    assert_output 3
    OMP_NUM_THREADS=16 launch -n 2 --torch-env printenv OMP_NUM_THREADS
    assert_lines 16 16
    assert_silent
    echo 'printenv OMP_NUM_THREADS' >tasks
    launch batch -H localhost:4 --torch-env tasks
    assert_output 2
}

@test "the share of threads heeds a container's CPU quota" {
    capture unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu &&
        echo 50000 100000 >cpu.max && echo 50000 >cpu/cpu.cfs_quota_us && echo 100000 >cpu/cpu.cfs_period_us &&
        exec tutti -n 1 --torch-env printenv OMP_NUM_THREADS'
    assert_output 1
}

@test "--torch-env says that --gpus-per-rank hides GPUs" {
    export CUDA_VISIBLE_DEVICES=0,1
    launch -n 2 --torch-env --gpus-per-rank 1 printenv CUDA_VISIBLE_DEVICES
    assert_lines 0 1
    assert_says_once 'LOCAL_RANK.*--bind-to gpu'
    launch -n 2 --torch-env --bind-to gpu printenv CUDA_VISIBLE_DEVICES
    assert_lines 0,1 0,1
    assert_silent
}

# terminate COMMAND...: runs it as a rank, and sends SIGTERM once it is ready.
terminate() {
    start -n 1 --torch-env --grace 50 "$@"
    await_ready 1
    kill -TERM "$job"
    finish 30
    output=$(grep -v ^ready <<<"$output")
}

@test "workers get SIGTERM only once their program has ended" {
    need python3
    local method program=$ROOT/tests/programs/python_workers.py
    terminate python3 "$program" fork die
    assert_output 'worker got SIGTERM'
    assert_clean
    for method in fork spawn forkserver; do
        terminate python3 "$program" "$method"
        assert_output $'saved batch\nworker got SIGTERM'
    done
}

@test "a program with workers gets SIGTERM under wrappers that catch it" {
    need python3
    local program=(python3 "$ROOT/tests/programs/python_workers.py" fork)
    terminate bash -c 'trap : TERM; (trap : TERM; "$@"; :) | cat' - "${program[@]}"
    assert_output $'saved batch\nworker got SIGTERM'
    terminate python3 -c 'import signal, subprocess, sys
signal.signal(signal.SIGTERM, lambda *_: None)
subprocess.run(sys.argv[1:])' "${program[@]}"
    assert_output $'saved batch\nworker got SIGTERM'
}

@test "the example trains on two hosts that join, and saves when told to stop" {
    need torch
    time_limit 120
    line=(env "PATH=$(prefix torch)/bin:$PATH" ./torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint n1
        "$ROOT/examples/train.py" 1000000)
    ON=n2 background "${line[@]}"
    second=$job
    ON=n1 background "${line[@]}"
    within 100 test -e checkpoint.pt
    kill -TERM "$second"
    finish
    refute_says Traceback
    assert_matches "${lines[1]-}" '^saved step [0-9]+ on 2 ranks'
    select_job "$second"
    finish
    assert_status 143
    refute_says Traceback
}

@test "JAX finds rank 0's host and a port as under Open MPI 4" {
    launch -H n2:1,n1:1 printenv OMPI_MCA_orte_hnp_uri
    assert_equal "${lines[0]}" "${lines[1]}"
    assert_matches "$output" '^[0-9]+\.0;tcp://n2:[0-9]+$'
    (((${output%%.*} & 4095) == 0 && ${output%%.*} < 1 << 32))
}
