# AMD's and Intel's GPUs, with described topologies and stand-ins for their drivers' files.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness

# topology TYPE: two sockets of two processors, with a card of that PCI type on each, on the buses 1 and 2.
topology() {
    local socket cpu
    sets() { printf 'cpuset="0x%x" complete_cpuset="0x%x" nodeset="0x1" complete_nodeset="0x1"' "$1" "$1"; }
    {
        printf '%s\n' '<?xml version="1.0"?>' '<topology version="2.0">' "<object type=\"Machine\" $(sets 15)>"
        echo "<object type=\"NUMANode\" os_index=\"0\" $(sets 15)/>"
        for socket in 0 1; do
            echo "<object type=\"Package\" $(sets $((3 << 2 * socket)))>"
            for cpu in $((2 * socket)) $((2 * socket + 1)); do
                echo "<object type=\"PU\" os_index=\"$cpu\" $(sets $((1 << cpu)))/>"
            done
            echo "<object type=\"PCIDev\" pci_busid=\"0000:0$((socket + 1)):00.0\" pci_type=\"$1 [0000:0000] 00\"/></object>"
        done
        echo '</object></topology>'
    } >gpus.xml
    export HWLOC_XMLFILE=$PWD/gpus.xml
    mkdir -p sys/class sys/bus dev/dri
}

# with_drivers COMMAND...: captures a command that sees the test's sys/class, sys/bus and dev/dri.
with_drivers() {
    need root
    unshare -m true || skip "needs mount namespaces"
    touch dev/null dev/urandom
    capture unshare -m sh -ec 'for file in dev/null dev/urandom; do mount -n --bind "/$file" "$file"; done
        for dir in sys/class sys/bus dev; do mount -n --rbind "$dir" "/$dir"; done; exec "$@"' - "$@"
}

# kfd_node NUMBER SIMD_COUNT BUS MINOR
kfd_node() {
    mkdir -p "sys/class/kfd/kfd/topology/nodes/$1"
    printf '%s\n' "simd_count $2" "location_id $(($3 << 8))" 'domain 0' "drm_render_minor $4" "unique_id $4" \
        >"sys/class/kfd/kfd/topology/nodes/$1/properties"
}

@test "AMD: ROCr's list is narrowed, and those that count within it follow" {
    topology '0380 [1002:7408]'
    local show=(--gpus-per-rank 1 --bind-to none sh -c
        'echo "$ROCR_VISIBLE_DEVICES/$HIP_VISIBLE_DEVICES/$CUDA_VISIBLE_DEVICES/$GPU_DEVICE_ORDINAL"')
    launch -n 2 "${show[@]}"
    assert_lines 0/// 1///
    HIP_VISIBLE_DEVICES=1 launch -n 1 "${show[@]}"
    assert_lines 1/0//
    CUDA_VISIBLE_DEVICES=1 launch -n 1 "${show[@]}"
    assert_lines 1//0/
    ROCR_VISIBLE_DEVICES=4,5,6 HIP_VISIBLE_DEVICES=2,0 launch -n 2 "${show[@]}"
    assert_lines 6/0// 4/0//
    ROCR_VISIBLE_DEVICES=2,3 CUDA_VISIBLE_DEVICES=2,3 GPU_DEVICE_ORDINAL=2,3 launch -n 2 "${show[@]}" # as Slurm sets them
    assert_lines 2//0/0 3//0/0
}

@test "AMD: GPUs are numbered as the driver lists them, without those that are hidden" {
    topology '0380 [1002:7408]'
    kfd_node 0 0 0 0
    kfd_node 1 440 2 128
    kfd_node 2 440 1 129
    touch dev/dri/renderD12{8,9}
    with_drivers tutti map -n 2 --gpus-per-rank 1
    assert_prints ' 2-3 +ROCR_VISIBLE_DEVICES=0' ' 0-1 +ROCR_VISIBLE_DEVICES=1'
    ROCR_VISIBLE_DEVICES=GPU-0000000000000080 with_drivers tutti map -n 1 --gpus-per-rank 1
    assert_prints ' 2-3 +ROCR'
    rm dev/dri/renderD128
    ROCR_VISIBLE_DEVICES=0 with_drivers tutti map -n 1 --gpus-per-rank 1
    assert_prints ' 0-1 +ROCR_VISIBLE_DEVICES=0'
}

@test "Intel: tiles are numbered, unless cards are asked for" {
    topology '0380 [8086:0bd5]'
    launch map -n 4 --gpus-per-rank 1
    assert_prints ' 0 +ZE_AFFINITY_MASK=0' ' 1 +ZE_AFFINITY_MASK=1' ' 2 +ZE_AFFINITY_MASK=2' ' 3 +ZE_AFFINITY_MASK=3'
    ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE launch map -n 2 --gpus-per-rank 1
    assert_prints ' 0-1 +ZE_AFFINITY_MASK=0' ' 2-3 +ZE_AFFINITY_MASK=1'
    ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=1.0 launch map -n 1 --gpus-per-rank 1
    assert_prints ' 2-3 +ZE_AFFINITY_MASK=1.0'
}

@test "Intel: the driver tells a card's tiles, and whether it is hidden" {
    topology '0380 [8086:0bda]'
    mkdir -p sys/bus/pci/devices/0000:01:00.0/{drm/renderD128,tile0,tile1} \
        sys/bus/pci/devices/0000:02:00.0/drm/{renderD129,card1/gt/gt0,card1/gt/gt1}
    touch dev/dri/renderD12{8,9}
    with_drivers tutti map -n 4 --gpus-per-rank 1
    assert_prints ' 1 +ZE_AFFINITY_MASK=1' ' 3 +ZE_AFFINITY_MASK=3'
    rm dev/dri/renderD128
    with_drivers tutti map -n 2 --gpus-per-rank 1
    assert_prints ' 2 +ZE_AFFINITY_MASK=0' ' 3 +ZE_AFFINITY_MASK=1'
}
