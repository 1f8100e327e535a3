# --summary, and the report's mpi_share.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

names_the_slow_rank() {
    launch -n 3 --summary --report report.json "$@" 3 1 2.5
    assert_passes
    assert_says 'run time: .*3 ranks' 'peak memory: least .*, mean .*, most .* MiB \(rank 1\)' 'CPU time: least' \
        'time in MPI: least [0-9]+% \(rank 1\)' 'the others wait for rank 1 on .* in heavy_step$'
    assert_json report.json '[.ranks[].mpi_share] | .[0] > .[1] + 0.2 and .[2] > .[1] + 0.2 and min >= 0 and max <= 1' true
}

@test "the summary names the rank that the others wait for, and its function" {
    need ompi4
    names_the_slow_rank "$(program mpi_laggard ompi4)"
}

@test "it does so under MPICH, behind a wrapper" {
    need mpich4
    names_the_slow_rank sh -c '"$0" "$@"; exit $?' "$(program mpi_laggard mpich4)"
}

@test "a report has mpi_share only with the option, and it is null where nothing was sampled" {
    launch -n 2 --report report.json true
    assert_silent
    assert_json report.json '[.ranks[] | has("mpi_share")]' '[false,false]'
    launch -n 2 --summary --report report.json sh -c 'exit 3'
    assert_status 3
    assert_says 'run time' 'peak memory'
    assert_json report.json '[.ranks[] | has("mpi_share") and (.mpi_share // 0) == 0]' '[true,true]'
}

@test "sampling cuts no system call short" {
    [[ $(uname -m) == x86_64 ]] || skip "a call that is running can be finished only on x86-64"
    launch -n 2 --summary --report report.json "$(program undisturbed)"
    assert_status 0
    assert_lines PASS PASS
    assert_says 'time in MPI: none was seen'
    assert_json report.json '[.ranks[].mpi_share == 0]' '[true,true]'
}
