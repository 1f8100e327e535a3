#!/usr/bin/env bats
# The harness must notice what the other tests rely on it to notice.
# shellcheck disable=SC2016 # The inner test files expand their own lines.

load harness

@test "a command's status, output and input are passed on" {
    capture sh -c 'cat; echo oops >&2; exit 3' <<<hello
    assert_status 3
    assert_output hello
    assert_says_once '^oops$'
    run ! assert_silent
}

@test "a daemonized process counts as left behind" {
    capture sh -c 'setsid sleep 60 & echo "ready $!"'
    await_ready 1
    assert_matches "$(leftovers)" 'sleep 60'
    kill "${ready[0]}"
    assert_clean
}

@test "a temporary file counts as left behind" {
    capture mktemp
    assert_equal "$(leftovers)" "$output"
}

@test "processes and files on test hosts count as left behind" {
    cluster_up 1
    assert_clean
    capture ssh n1 'touch /dev/shm/forgotten; setsid -f sleep 60 >/dev/null 2>&1; hostname'
    assert_output n1
    assert_matches "$(leftovers)" 'sleep 60' /dev/shm/forgotten
    cluster tidy
    assert_clean
}

@test "keys reach a command on a terminal" {
    terminal_open
    enter "sh -c 'test -t 0 && echo ready \$\$; exec sleep 60'"
    await_ready 1
    press ctrl-z
    await_prompt
    assert_status 148
    enter fg
    eventually running "${ready[0]}"
    press ctrl-c
    await_prompt
    assert_status 130
    hang_up
    assert_clean
}

# run_file LINE...: runs a test file with these lines, on a machine where no library has been fetched.
run_file() {
    mkdir -p tests/e2e
    ln -sf "$ROOT"/tests/{cluster,leaks.supp,libraries} tests
    ln -sf "$ROOT"/tests/e2e/harness{,.bash} tests/e2e
    printf '%s\n' 'load harness' "$@" >tests/e2e/inner.bats
    capture env -i "PATH=${PATH//"$BATS_LIBEXEC:"/}" "TUTTI_TEST_CACHE=$PWD/empty" bats --tap tests/e2e/inner.bats
}

@test "what setup_file lacks skips each test of the file, and the rest of the set-up and teardown" {
    local lack
    for lack in 'need ompi5' 'need no-such-command' 'false || skip because' 'app=$(program mpi_hello mpich5)'; do
        run_file "setup_file() { sandbox_setup_file; $lack; touch $PWD/went-on; false; }" 'teardown() { false; }' \
            '@test one { false; }' '@test two { false; }'
        assert_status 0
        assert_prints '^ok 1 one # skip .*(absent|not installed|because)' '^ok 2 two # skip .'
        [[ ! -e went-on ]]
    done
}

@test "a test that uses an absent library is skipped without asking, and other failures still count" {
    run_file '@test one { capture echo "$(program mpi_hello ompi5)"; false; }' '@test two { "$(prefix mpich5)/bin/mpicc"; }' \
        '@test three { app=$(program pmix_fence pmix6); false; }' '@test four { false; }'
    assert_prints '^ok 1 one # skip Open MPI 5 is absent' '^ok 2 two # skip MPICH 5' '^ok 3 three # skip libpmix 6' '^not ok 4'
    run_file 'setup_file() { sandbox_setup_file; false; }' '@test one { true; }'
    assert_status 1
}
