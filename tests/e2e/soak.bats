#!/usr/bin/env bats

load harness

@test "launches with random faults all end, with the right status, and leave nothing" {
    need pmix4 python3
    need_cluster
    time_limit 180
    capture "$ROOT/tests/soak" --jobs 2 60
    assert_status 0
    assert_prints '^60 launches'
}
