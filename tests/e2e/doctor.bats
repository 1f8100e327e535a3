# tutti doctor.

load harness

@test "doctor prints a row for each host, and names only those that fail, with ssh's words" {
    cluster_up 3
    launch doctor -H n1,n2
    assert_status 0
    assert_prints '^HOST +STATE +tutti' '^n1 +ok' '^n2 +ok'
    assert_silent
    cluster crash n3
    launch doctor -H n1,nowhere,n3
    assert_status 125
    assert_prints '^n1 +ok' '^nowhere +FAILED' '^n3 +FAILED'
    assert_says 'nowhere: .*resolve' 'n3: .*refused'
    refute_says n1
    assert_clean
}

@test "doctor says once that a program is missing on every host, and starts no rank" {
    cluster_up 2
    launch doctor -H n1,n2 ./missing
    assert_status 125
    assert_prints '^n1 +PROBLEM' '^n2 +PROBLEM'
    assert_says_once 'on n1, n2: .*missing'
    launch doctor -H n1 touch ran
    assert_status 0
    [[ ! -e ran ]]
}

@test "doctor shows a program's MPI and PMIx, and the libpmix that will serve it" {
    need ompi5 mpich4
    launch doctor "$(program mpi_hello ompi5)"
    assert_status 0
    assert_prints 'Open MPI.* 5\.0\.[0-9]+ .* 5\.0\.[0-9]+ '
    launch doctor "$(program mpi_hello mpich4)"
    assert_prints MPICH
}
