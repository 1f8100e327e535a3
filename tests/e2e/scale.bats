#!/usr/bin/env bats
# What only large jobs do, tried on small ones. `sim scale` has the large ones.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

# The second world is lean too, as the largest are.
runs_on_demand() {
    need "$1"
    launch -H 'n[1-2]:2' --fence-limit 1 "$(program mpi_hello "$1")" 4 2
    assert_passes
    TUTTI_PMIX_FULL_RANKS=0 launch -H 'n[1-2]:2' --map-by node --fence-limit 1 "$(program mpi_all_pairs "$1")" 4
    assert_passes
    assert_clean
}
@test "Open MPI 4 fetches on demand what is too much for a fence" { runs_on_demand ompi4; }
@test "Open MPI 5 fetches on demand what is too much for a fence" { runs_on_demand ompi5; }

@test "every value can be read after a fence that was too large to collect them" {
    need pmix4 pmix5 pmix6
    for library in pmix4 pmix5 pmix6; do
        launch --launcher local -H a:1,b:3,c:2 --fence-limit 100 "$(program pmix_fence "$library")"
        assert_passes
    done
}

@test "a second program does not get the values that the first has fetched" {
    need pmix4 pmix5 pmix6
    for library in pmix4 pmix5 pmix6; do
        launch --launcher local -H a:2,b:2 --fence-limit 1 sh -c '"$0" other >/dev/null && "$0"' "$(program pmix_fence "$library")"
        assert_passes
    done
}

# shared_store LIBRARY: the second program's values are too much for the fence, and the first's were not.
shared_store() {
    local fence
    fence=$(program pmix_fence "$1")
    TUTTI_PMIX_COPY_RANKS=0 launch --launcher local -H a:2,b:2 --fence-limit 2000 \
        --libpmix "$(ldd "$fence" | awk '/libpmix/ {print $3}')" \
        sh -c '[ "$PMIX_GDS_MODULE" != hash ] && "$0" other >/dev/null && "$0" large' "$fence"
    assert_passes
    assert_clean
}
@test "libpmix 4: the shared store gives the values of the last fence" { need pmix4 && shared_store pmix4; }
@test "libpmix 5: the shared store gives the values of the last fence" { need pmix5 && shared_store pmix5; }
@test "libpmix 6: the shared store gives the values of the last fence" { need pmix6 && shared_store pmix6; }

@test "Open MPI runs with the shared store" {
    need ompi4 ompi5
    for library in ompi4 ompi5; do
        TUTTI_PMIX_COPY_RANKS=0 launch -H 'n[1-2]:2' --map-by node "$(program mpi_all_pairs "$library")" 4
        assert_passes
    done
    assert_clean
}

@test "ranks know their hosts, though their names travel as a run" {
    need pmix4
    local stem=node
    launch --launcher local -H "${stem}[08-12].rack7:2" --map-by node -n 5 \
        "$(program pmix_resolve pmix4)" "${stem}10.rack7"
    assert_passes
}

@test "a world whose exits come in batches is reported rank by rank" {
    launch -n 1024 --keep-going --report report.json sh -c '[ "$TUTTI_RANK" != 700 ]'
    assert_status 1
    assert_equal "$(jq -c '[.ranks | length, (map(select(.state == "exited" and .max_rss_kb > 0)) | length)]' report.json)" '[1024,1024]'
    assert_says 'rank 700'
    assert_clean
}

@test "a world whose exits come in batches is stopped when one rank fails" {
    launch -n 1024 --report report.json sh -c '[ "$TUTTI_RANK" != 1023 ] || exit 3; exec sleep 600'
    assert_status 3
    assert_equal "$(jq '.ranks | map(select(.state == "stopped")) | length' report.json)" 1023
    assert_clean
}
