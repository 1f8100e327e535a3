#!/usr/bin/env bats
# What ranks get on one host: numbers, arguments, environment, directory, limits and cores.

load harness

@test "each rank learns its place, under tutti's, Open MPI's and Hydra's names" {
    launch -n 2 sh -c 'echo "$TUTTI_RANK/$TUTTI_SIZE $TUTTI_LOCAL_RANK/$TUTTI_LOCAL_SIZE" \
        "$OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE" \
        "$PMI_RANK/$PMI_SIZE $MPI_LOCALRANKID/$MPI_LOCALNRANKS $PMIX_RANK"'
    assert_status 0
    assert_lines "0/2 0/2 0/2 0/2 0/2 0/2 0" "1/2 1/2 1/2 1/2 1/2 1/2 1"
    assert_silent
    assert_clean
}

@test "the ranks of a job share an id that no other job has" {
    launch -n 2 printenv TUTTI_JOB
    local first=${lines[0]}
    assert_lines "$first" "$first"
    launch -n 1 printenv TUTTI_JOB
    assert_status 0
    [[ -n $first && $output != "$first" ]]
}

@test "run is the default verb, and options take one dash or two, a space or =" {
    local words
    for words in "run -n 2" "--n 2" "-n=2" "-np 2" "-n 2 --"; do
        # shellcheck disable=SC2086 # The words are to be split.
        launch $words printenv TUTTI_RANK
        assert_lines 0 1
    done
}

@test "without -n there is one rank for each core that may be used" {
    capture taskset -c "$(first_cpu)" tutti printenv TUTTI_SIZE
    assert_output 1
}

@test "programs after a colon continue the numbering" {
    launch -n 1 sh -c 'echo "a $TUTTI_RANK/$TUTTI_SIZE"' : -n 2 sh -c 'echo "b $TUTTI_RANK/$TUTTI_SIZE"'
    assert_lines "a 0/3" "b 1/3" "b 2/3"
}

@test "arguments arrive as they were given, options of tutti's among them" {
    local arguments=(-n 5 --help '' 'two words' '$HOME' '*' "it's" $'tab\t' é $'\xff')
    launch -n 1 printf '<%s>' "${arguments[@]}"
    assert_output "$(printf '<%s>' "${arguments[@]}")"
}

@test "the environment is inherited, and -x sets or passes variables" {
    KEPT=$'a b\nc' PASSED=p CHANGED=old launch -n 1 -x PASSED -x CHANGED=new=er -x EMPTY= \
        sh -c 'echo "$KEPT|$PASSED|$CHANGED|${EMPTY-unset}"'
    assert_output $'a b\nc|p|new=er|'
}

@test "a large environment arrives whole" {
    local big
    big=$(head -c 100000 /dev/zero | tr '\0' x)
    A=$big B=$big C=$big launch -n 2 sh -c 'echo $((${#A} + ${#B} + ${#C}))'
    assert_lines 300000 300000
}

@test "an outer job's PMI variables are dropped" {
    PMI_PORT=outer:1 PMI_SPAWNED=1 PMI_RANK=7 PMIX_RANK=7 launch -n 1 \
        sh -c 'echo "${PMI_PORT-none} ${PMI_SPAWNED-none} $PMI_RANK $PMIX_RANK"'
    assert_output "none none 0 0"
}

@test "ranks start in the launcher's directory, or in --wdir" {
    mkdir 'sub dir'
    launch -n 1 pwd -P
    assert_output "$PWD"
    launch -n 1 --wdir 'sub dir' pwd -P : -n 1 --wdir / pwd -P
    assert_lines "$PWD/sub dir" /
    launch -n 1 --wdir 'sub dir' printenv PWD
    assert_output "$PWD/sub dir"
}

@test "a program is looked for in PATH, then in the directory" {
    printf '#!/bin/sh\necho local\n' | tee mine >./uname
    chmod +x mine uname
    launch -n 1 mine
    assert_output local
    launch -n 1 uname
    assert_output Linux
}

@test "the umask and soft limits are inherited" {
    capture bash -c 'umask 027; ulimit -Ss 4096 -Sn 333; exec tutti -n 1 bash -c "umask; ulimit -Ss; ulimit -Sn"'
    assert_output $'0027\n4096\n333'
}

@test "ranks start with no signal blocked or ignored" {
    launch -n 1 grep -E '^Sig(Blk|Ign)' /proc/self/status
    assert_output $'SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000'
}

@test "a rank holds no descriptor but its streams and its PMI socket" {
    launch -n 3 sh -c 'ls /proc/$$/fd >"fds$TUTTI_RANK" & wait; echo "$PMI_FD" >"pmi$TUTTI_RANK"' 7</dev/null
    assert_status 0
    local rank
    for rank in 0 1 2; do
        assert_equal "$(sort -n "fds$rank" | xargs)" "0 1 2 $(<"pmi$rank")"
    done
}

@test "1,000 ranks start under a soft limit of 1,024 descriptors" {
    (($(ulimit -Hn) >= 4096)) || skip "the hard limit on descriptors is below 4,096"
    capture prlimit --nofile=1024: tutti -n 1000 printenv TUTTI_RANK
    assert_status 0
    assert_equal "$(sort -n "$out")" "$(seq 0 999)"
    assert_clean
}

@test "many short jobs all end" {
    capture sh -c 'for i in $(seq 20); do tutti -n 32 true || exit; done'
    assert_status 0
    assert_silent
    assert_clean
}

@test "launches side by side do not disturb one another" {
    need pmix4
    capture sh -c 'for i in 1 2 3 4 5 6; do tutti -n 2 "$0" & done; wait' "$(program pmix_fence pmix4)"
    assert_equal "$(grep -c PASS "$out")" 6
    assert_silent
    assert_clean
}

allowed_cpus() { awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/self/status; }
first_cpu() { allowed_cpus | grep -oE '^[0-9]+'; }
launch_showing_cpus() { capture "$@" awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/self/status; }

@test "one rank gets all cores, and more ranks than cores are unbound" {
    launch_showing_cpus tutti -n 1
    assert_output "$(allowed_cpus)"
    launch_showing_cpus tutti -n $(($(nproc) + 1))
    assert_equal "$(sort -u "$out")" "$(allowed_cpus)"
}

@test "two ranks split the cores" {
    (($(lscpu -p=core | grep -v '^#' | sort -u | wc -l) > 1 && $(nproc) == $(nproc --all))) || skip "needs two cores"
    launch_showing_cpus tutti -n 2
    assert_equal "$(sort -u "$out" | grep -cvxF "$(allowed_cpus)")" 2
}

@test "ranks stay inside the inherited mask" {
    launch_showing_cpus taskset -c "$(first_cpu)" tutti -n 2
    assert_lines "$(first_cpu)" "$(first_cpu)"
}

@test "--help and --version answer on standard output" {
    launch --help
    assert_status 0
    assert_prints ' -n\b' ' -x\b' --wdir --stdin --tag-output --name --timeout --grace --report --version
    assert_silent
    launch --version
    assert_status 0
    assert_prints '^tutti [0-9]+\.[0-9]+\.[0-9]+'
}

# refuses PATTERN ARGUMENT...
refuses() {
    launch "${@:2}"
    assert_status 2
    assert_says "^tutti: .*$1"
    assert_output ""
    [[ ! -e started ]]
}

@test "a wrong command line gives status 2, names the cause and starts nothing" {
    refuses program -n 2
    refuses many -n many touch started
    refuses -3 -n -3 touch started
    refuses 99999999999 -n 99999999999 touch started
    refuses --no-such-option --no-such-option touch started
    refuses soon --timeout soon touch started
    refuses -1 --grace -1 touch started
    refuses stdin -n 2 --stdin 2 touch started
    refuses program -n 1 touch started : -n 1
    refuses --wdir --wdir
}

@test "an ordinary user can run an MPI job" {
    need root ompi4 mpich4
    cp "$TUTTI" "$(program mpi_hello ompi4)" "$(program mpi_hello mpich4)" .
    local library
    for library in ompi4 mpich4; do
        HOME=$PWD capture setpriv --reuid 65534 --regid 65534 --clear-groups ./tutti -n 2 "./mpi_hello.$library" 2 1
        assert_passes
        assert_silent
    done
    assert_clean
}

@test "a state directory that is not private is left alone, and the job runs" {
    mkdir -m 777 "$TUTTI_STATE_DIR/tutti-$EUID"
    launch -n 1 echo ran
    assert_status 0
    assert_output ran
    assert_says_once "^tutti: .*tutti-$EUID"
    assert_equal "$(ls -A "$TUTTI_STATE_DIR/tutti-$EUID")" ""
}

@test "a job runs where TMPDIR is long, or does not exist" {
    need ompi4
    local long
    long=$PWD/$(printf 'folder%.0s' {1..30})
    mkdir "$long"
    TMPDIR=$long launch -n 2 "$(program mpi_hello ompi4)" 2 1
    assert_passes
    assert_equal "$(ls -A "$long")" ""
    TMPDIR=$PWD/missing launch -n 2 "$(program mpi_hello ompi4)" 2 1
    assert_passes
}
