# tutti map, and that ranks get what it says.
# shellcheck disable=SC2016 # The ranks' shells expand these.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

@test "the map draws each rank's cores by socket" {
    HWLOC_SYNTHETIC='package:2 core:2 pu:2' capture taskset -c "$(last_cpu)" tutti map -H a -n 2 --map-by socket:PE=1
    assert_output 'a: ranks 0-1 (4 slots)
  rank 0  [##/..][../..]  0-1
  rank 1  [../..][##/..]  4-5'
    HWLOC_SYNTHETIC=nonsense launch map
    assert_status 2
    assert_says HWLOC_SYNTHETIC
}

@test "the map contacts only hosts whose cores it needs" {
    launch map --json --agent false -H 'far[1-2]:1,head'
    assert_status 0
    assert_json "$out" '.ranks[0]' '{"rank":0,"host":"far1","cpus":null,"bound":null}'
    launch map --json --agent false -H far1,far2 -n 2
    assert_json "$out" '[.ranks[].host]' '["far1","far2"]'
    launch map --json -H far:1,n1 --map-by slot
    assert_status 0
    assert_json "$out" '[.ranks[] | select(.host == "n1")] | length > 0' true
    launch map --agent false -H n1
    assert_status 125
    assert_says n1
}

last_cpu() { taskset -cp $$ | grep -oE '[0-9]+$'; }

@test "ranks get the processors of the map" {
    local options planned
    for options in '-n 1' '-n 2' '-n 3 --bind-to hwthread' '-n 1 --cpu-list 0' '-n 1 --bind-to none'; do
        read -ra options <<<"$options"
        launch map --json "${options[@]}"
        mapfile -t planned < <(jq -r '.ranks[] | "\(.rank) \(.cpus)"' "$out")
        launch "${options[@]}" sh -c 'echo $TUTTI_RANK $(grep Cpus_allowed_list /proc/$$/status | cut -f2)'
        assert_lines "${planned[@]}"
    done
}

@test "binding stays within the inherited mask, and is reported" {
    capture taskset -c "$(last_cpu)" tutti --bind-to core --report-bindings grep Cpus_allowed_list /proc/self/status
    assert_output "Cpus_allowed_list:	$(last_cpu)"
    assert_says "rank 0 .*CPU $(last_cpu) \[#\]"
    capture taskset -c "$(last_cpu)" tutti -n 1 --cpus-per-rank 2 true
    assert_status 2
    assert_says_once 'cannot give 1 rank 2 cores each'
}

@test "a rank file, a memory policy and GPUs reach ranks on other hosts" {
    printf 'rank 1=n1 slot=0\r\nrank 0=n2 slot=0\r\nrank 2=n2 slot=0\r\n' >ranks
    launch --rankfile ranks -x CUDA_VISIBLE_DEVICES=5,7 --gpus-per-rank 1 -membind interleave \
        sh -c 'echo $TUTTI_RANK $(hostname) $CUDA_VISIBLE_DEVICES $(grep -om1 interleave /proc/$$/numa_maps)'
    assert_lines '0 n2 5 interleave' '1 n1 5 interleave' '2 n2 7 interleave'
}

@test "GPUs are chosen within a list that is set for one program" {
    CUDA_VISIBLE_DEVICES=0,1,2,3 launch -n 2 -env CUDA_VISIBLE_DEVICES 2,3 --gpus-per-rank 1 printenv CUDA_VISIBLE_DEVICES
    assert_lines 2 3
    CUDA_VISIBLE_DEVICES=0,1 launch -n 1 --gpus-per-rank 1 true : -n 1 -x CUDA_VISIBLE_DEVICES=3 true
    assert_status 2
    assert_says 'programs that list different ones'
}

@test "the jobs of a pool share neither cores nor GPUs" {
    (($(nproc) >= 2)) || skip 'needs two CPUs'
    local show='echo $(grep Cpus_allowed_list /proc/$$/status | cut -f2) $CUDA_VISIBLE_DEVICES'
    cat >tasks <<END
--gpus-per-rank 1 sh -c '$show >a.got; until [ -e b.got ]; do sleep 0.05; done; sleep 0.2; touch ended'
--gpus-per-rank 2 sh -c '$show >b.got'
--cpus-per-rank $(nproc) test -e ended
END
    CUDA_VISIBLE_DEVICES=4,5,6 launch batch -H head:2 --use-hwthread-cpus --bind-to hwthread tasks
    assert_status 0
    assert_equal "$(cut -d' ' -f2 a.got b.got | xargs)" '4 5,6'
    [[ $(cut -d' ' -f1 a.got) != "$(cut -d' ' -f1 b.got)" ]]
}

@test "the jobs of a pool wait for free GPUs, and one that needs too many is refused" {
    cluster_up 0
    local use='mkdir "$TUTTI_HOST$CUDA_VISIBLE_DEVICES" && sleep 0.1 && rmdir "$TUTTI_HOST$CUDA_VISIBLE_DEVICES" && echo done'
    for _ in {1..12}; do echo "--gpus-per-rank 1 sh -c '$use'"; done >tasks
    echo "-n 4 --gpus-per-rank 1 sh -c '$use'" >>tasks
    CUDA_VISIBLE_DEVICES=4,5 launch batch --launcher local -H a:8,b:8 tasks
    assert_status 0
    assert_equal "$(grep -c 'done' <<<"$output")" 16

    echo '-n 5 --gpus-per-rank 1 true' >tasks
    CUDA_VISIBLE_DEVICES=4,5 launch batch --launcher local -H a:8,b:8 tasks
    assert_status 1
    assert_says 'slots with GPUs for only 4'
}

@test "a pool's jobs run side by side on GPUs that they list apart, or twice" {
    local lists first second meet='touch $0; until [ -e 1 ] && [ -e 2 ]; do sleep 0.05; done; echo $CUDA_VISIBLE_DEVICES'
    for lists in '4 5' '4,4 4,4'; do
        read -r first second <<<"$lists"
        printf '%s\n' "-x CUDA_VISIBLE_DEVICES=$first sh -c '$meet' 1" "-x CUDA_VISIBLE_DEVICES=$second sh -c '$meet' 2" >tasks
        launch batch -H localhost:2 --gpus-per-rank 1 --timeout 15 tasks
        assert_status 0
        assert_lines "${first%,*}" "${second%,*}"
        rm 1 2
    done
}

@test "jobs that wait for a GPU are overtaken by those that want another, or none" {
    local meet='until [ -e other ] && [ -e none ]; do sleep 0.05; done'
    yes -- "--gpus-per-rank 1 sh -c '$meet'" | head -n 3 >tasks
    printf '%s\n' '-x CUDA_VISIBLE_DEVICES=5 --gpus-per-rank 1 touch other' 'touch none' >>tasks
    CUDA_VISIBLE_DEVICES=4 launch batch -H localhost:4 --timeout 15 tasks
    assert_status 0
}

@test "a pool counts the GPUs on a host's bus" {
    cat >gpu.xml <<'END'
<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
<object type="Machine" cpuset="0x1" complete_cpuset="0x1" allowed_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" allowed_nodeset="0x1">
<object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
<object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
<object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0302 [10de:2330] [10de:0000] a1"/>
</object>
</topology>
END
    yes -- "--gpus-per-rank 1 sh -c 'mkdir gpu && sleep 0.1 && rmdir gpu && printenv CUDA_VISIBLE_DEVICES'" | head -n 3 >tasks
    HWLOC_XMLFILE=$PWD/gpu.xml launch batch -H localhost:4 --bind-to none tasks
    assert_status 0
    assert_lines 0 0 0

    sed -i s/10de/1002/g gpu.xml
    echo '--gpus-per-rank 1 printenv ROCR_VISIBLE_DEVICES' >tasks
    HWLOC_XMLFILE=$PWD/gpu.xml CUDA_VISIBLE_DEVICES='' ROCR_VISIBLE_DEVICES=0 launch batch --bind-to none tasks
    assert_status 0
    assert_output 0
}

@test "hwloc's variables do not leak into ranks" {
    launch -n 1 env
    refute_prints '^HWLOC_PLUGINS'
}

# Open MPI 4 crashes at times on simulated hosts, so its maps are recorded in tests/unit/bind_test.c.
@test "the map agrees with Open MPI 5's" {
    need ompi5 lstopo-no-graphics
    lstopo-no-graphics -i 'package:2 numa:2 l3:1 l2:4 l1:1 core:1 pu:2' topology.xml
    local options theirs prterun
    prterun=$(prefix ompi5)/bin/prterun
    while read -ra options; do
        capture "$prterun" --allow-run-as-root --prtemca ras simulator --prtemca ras_simulator_num_nodes 2 \
            --prtemca ras_simulator_slots 16 --prtemca hwloc_use_topo_file topology.xml --do-not-launch --display map \
            "${options[@]}" true </dev/null
        theirs=$(/usr/bin/python3 "$ROOT/tests/e2e/open_mpi_map.py" <<<"$output")
        HWLOC_XMLFILE=topology.xml launch map --json -H 'h[0-1]:16' "${options[@]}" </dev/null
        assert_status 0
        assert_json "$out" '.ranks[] | "\(.host) \(.cpus)"' "$theirs"
    done <<'END'
-n 4 --bind-to socket
-n 4 --map-by numa:PE=3 --bind-to core
-n 6 --map-by socket:span --rank-by slot --bind-to core
-n 5 --map-by node --rank-by slot --bind-to core
-n 4 --map-by node --cpus-per-proc 2
-N 2 --bind-to core
--map-by ppr:1:socket:PE=3
--map-by ppr:2:socket --rank-by node --bind-to core
END
}

THREE_AND_ONE=(-N 3 sh -c 'echo "A@$TUTTI_HOST/$TUTTI_SIZE"' : -N 1 sh -c 'echo "B@$TUTTI_HOST/$TUTTI_SIZE"')

assert_three_and_one() {
    assert_status 0
    assert_lines {A,A,A,B}@"$1/8" {A,A,A,B}@"$2/8"
}

@test "each program has its own count per host, also in a pool and a batch" {
    launch --launcher local -H a:4,b:4 "${THREE_AND_ONE[@]}"
    assert_three_and_one a b
    launch pool start p --launcher local -H a:4,b:4
    launch --pool p "${THREE_AND_ONE[@]}"
    assert_three_and_one a b
    echo "${THREE_AND_ONE[*]@Q}" >tasks
    launch batch --pool p tasks
    assert_three_and_one a b
    launch pool stop p
}

@test "a restart on a spare keeps each program's count per host" {
    local rank='[ "$TUTTI_RESTART_COUNT" = 0 ] || exec echo "$0@$TUTTI_HOST/$TUTTI_SIZE"
        [ "$0@$TUTTI_HOST" = B@b ] && kill -STOP $PPID; exec sleep 60'
    launch --launcher local -H a,b,c --spares 1 --restarts 1 --host-timeout 1 --grace 0 \
        -N 3 sh -c "$rank" A : -N 1 sh -c "$rank" B
    assert_three_and_one a c
}

@test "programs of a continued config file form one MPI job, each bound in its own way" {
    need ompi4
    printf '%s \\ \r\n  %s\r\n' '-n 1 --bind-to none' "$(program mpi_hello ompi4) 2 1" \
        '-n 1 --bind-to hwthread' "$(program mpi_hello ompi4) 2 1" >config
    launch --report-bindings -configfile config
    assert_passes
    assert_says 'rank 0 .*: not bound' 'rank 1 .*: CPU [0-9]+ '
}
