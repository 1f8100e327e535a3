#!/usr/bin/env bats
# What a node remembers of its host's processors for the next launch.

load harness

setup() {
    sandbox_setup
    cache=$TUTTI_STATE_DIR/tutti-$(id -u)/.topology
}

@test "ranks are bound alike with and without the cache" {
    # shellcheck disable=SC2016
    local ranks=(--bind-to core sh -c 'echo "$PMIX_RANK" $(grep Cpus_allowed_list /proc/self/status)') wanted
    HWLOC_HIDE_ERRORS=1 launch "${ranks[@]}"
    assert_status 0
    [[ ! -e $cache ]] || fail "hwloc's variables must keep a launch off the cache"
    wanted=("${lines[@]}")
    for _ in writes reads; do
        launch "${ranks[@]}"
        assert_lines "${wanted[@]}"
        [[ -s $cache ]] || fail "there is no cache"
    done
}

@test "the cache does not carry one launch's mask to the next" {
    need taskset
    launch echo rank
    local all=$output cpu
    cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
    rm "$cache"
    for _ in writes reads; do
        capture taskset -c "$cpu" tutti echo rank
        assert_output rank
        launch echo rank
        assert_output "$all"
    done
}

@test "a cache is replaced if it is another host's or damaged, and only then" {
    launch -n 1 true
    local inode
    inode=$(stat -c %i "$cache")
    launch -n 1 true
    assert_equal "$(stat -c %i "$cache")" "$inode"
    # shellcheck disable=SC2016
    for edit in '1s/^/other-/' '2s/^/0/' '10,$d' 'd'; do
        sed -i "$edit" "$cache"
        cp "$cache" spoilt
        launch -n 1 true
        assert_status 0
        assert_silent
        ! cmp -s spoilt "$cache" || fail "the cache was kept after $edit"
    done
}
