# Starting daemons through ssh and other agents.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness
load hosts

setup_file() {
    sandbox_setup_file
    need nft
    cluster_up 7
    cp "$CLUSTER_DIR/home/.ssh/config" "$FILE_SANDBOX/config"
}

teardown() {
    unwall
    rm -f "$CLUSTER_DIR/home/.bashrc"
    cp "$FILE_SANDBOX/config" "$CLUSTER_DIR/home/.ssh/config"
    sandbox_teardown
}

# Each rank says which host logged in to its own.
WHO_CALLED=(sh -c 'echo "$(hostname) $(getent hosts "${SSH_CLIENT%% *}" | awk "{ print \$3 }")"')

@test "every MPI family forms one job across hosts" {
    local library
    for library in ompi4 ompi5 mpich5; do
        need "$library"
        launch -H head:1,n1:2,n2:1 "$(program mpi_hello "$library")" 4 3
        assert_passes
    done
    assert_clean
}

@test "daemons start as a tree, and a fence crosses it" {
    launch -H 'n[1-7]:1' --fanout 2 "${WHO_CALLED[@]}"
    assert_lines 'n1 head' 'n2 n1' 'n3 n2' 'n4 n1' 'n5 head' 'n6 n5' 'n7 n5'
    need pmix4
    launch -H 'n[1-7]:1' --fanout 1 --agent "$CLUSTER_DIR/agent" "$(program pmix_fence pmix4)"
    assert_passes
    assert_clean
}

@test "the launcher starts the children of hosts that cannot ssh onward" {
    wall n2 "ip saddr != $(address_of head) tcp dport 22 reject with tcp reset"
    wall n4 "ip saddr != $(address_of head) tcp dport 22 drop"
    launch -H 'n[1-4]:1' --fanout 2 --start-timeout 6 "${WHO_CALLED[@]}"
    assert_lines 'n1 head' 'n2 head' 'n3 head' 'n4 head'
    assert_silent
}

@test "ssh alone is enough, and a killed command or head still leaves nothing" {
    local host
    for host in head n1 n2; do only_ssh "$host"; done
    launch -H n1:1,n2:1 --fanout 1 sh -c 'head -c 2000000 /dev/zero | tr "\0" "\n"'
    assert_status 0
    assert_equal "$(wc -c <"$out")" 4000000
    start -H n1:1,n2:1 --fanout 1 "${IDLE[@]}"
    await_ready 2
    kill -KILL "$job"
    finish
    assert_clean
    start -H n1:1,n2:1 --fanout 1 "${IDLE[@]}"
    await_ready 2
    kill -KILL "$(head_pid)"
    finish
    assert_status 125
    assert_clean
}

@test "login scripts may print, and read standard input" {
    echo 'echo Welcome; read -rt 0.1; printf "no line end"; printf warning >&2' >"$CLUSTER_DIR/home/.bashrc"
    launch -H n1:1,n2:1 hostname
    assert_lines n1 n2
    assert_silent
}

@test "only the hosts that failed are named, together, with ssh's own words" {
    launch -H nowhere1,n1,nowhere2,n2 -n 4 --fanout 2 true
    assert_status 125
    assert_says_once 'nowhere1, nowhere2.*Could not resolve hostname'
    refute_says '\bn[12]\b'
    assert_clean
}

@test "a stuck host is blamed, and those above and below it are not" {
    wall n2 drop
    launch -H 'n[1-3]:1' --fanout 1 --start-timeout 3 true
    assert_status 125
    assert_says 'n2: .*did not answer within 3 s'
    refute_says '\bn[13]\b'
    assert_clean
}

@test "an interrupt is heard while agents fail as fast as they start" {
    printf '#!/bin/sh\necho >>tries\nexit 255\n' >agent
    chmod +x agent
    start --agent ./agent -H 'nowhere[1-20000]' true
    eventually test -e tries
    kill -INT "$job"
    finish
    assert_status 130
    (($(wc -l <tries) < 10000))
}

@test "an interrupt during the start leaves nothing" {
    wall n3 drop
    start -H 'n[1-3]:1' --fanout 1 true
    eventually on n2 bash -c 'ss -Htn state syn-sent | grep -q .'
    kill -INT "$job"
    finish 10
    assert_status 130
    assert_clean
}

@test "ssh's wish to prompt is explained" {
    sed -i 's/^BatchMode.*/UserKnownHostsFile none/' "$CLUSTER_DIR/home/.ssh/config"
    launch -H n1 true
    assert_status 125
    assert_says 'Host key verification failed' 'log in to it once by hand'
}

@test "a host file's user and port reach ssh" {
    echo 'root@n1 port=22 slots=1' >hosts
    launch --hostfile hosts hostname
    assert_output n1
    echo 'n1 port=2222' >hosts
    launch --hostfile hosts true
    assert_says 'port 2222: Connection refused'
    launch -H nobody@n1 true
    assert_says 'nobody@.*Permission denied' 'ssh-copy-id'
}

@test "tutti is found at an awkward path, else on the remote PATH, else missed by name" {
    # /run is each host's own.
    on head install -D "$TUTTI" /run/only-here/tutti
    capture /run/only-here/tutti -H n1 true
    assert_status 125
    assert_says 'n1: tutti was not found at /run/only-here/tutti'
    echo "PATH=${TUTTI%/*}:\$PATH" >"$CLUSTER_DIR/home/.bashrc"
    capture /run/only-here/tutti -H n1:1 hostname
    assert_output n1
    rm "$CLUSTER_DIR/home/.bashrc"
    local dir="$PWD/it's \$(touch x) \\ !"
    install -D "$TUTTI" "$dir/tutti"
    capture "$dir/tutti" -H n1:1 hostname
    assert_output n1
}

@test "another version of tutti is named" {
    local version
    version=$("$TUTTI" --version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | head -1)
    on head install -D "$TUTTI" /run/versions/tutti
    LC_ALL=C sed "s/${version//./\\.}/${version//[0-9]/9}/g" "$TUTTI" >other
    on n1 install -D other /run/versions/tutti
    capture /run/versions/tutti -H n1 true
    assert_status 125
    assert_says "n1: .*version ${version//[0-9]/9}.*version $version"
}

@test "an sshd with too many connections is tried again" {
    on n1 /usr/sbin/sshd -f "$CLUSTER_DIR/sshd_config" -p 2200 -o MaxStartups=1 -E "$PWD/sshd.log"
    printf 'Host alias*\nHostName n1\nPort 2200\nHostKeyAlias n1\n' >>"$CLUSTER_DIR/home/.ssh/config"
    launch -H 'alias[1-4]:1' hostname
    assert_lines n1 n1 n1 n1
    grep -q MaxStartups sshd.log
}

@test "with ConnectionAttempts, a name that appears late is waited for" {
    script ssh <<<'/usr/bin/ssh "$@" || { status=$?; touch tried; exit $status; }'
    start -H late:1 --agent './ssh -o ConnectionAttempts=2' hostname
    eventually test -e tried
    printf 'Host late\nHostName n1\n' >>"$CLUSTER_DIR/home/.ssh/config"
    finish
    assert_output n1
}

@test "an agent gets a host, a command and no secret, and its failures are explained" {
    script agent <<'END'
printf '%s\n' "$#" "$@" >arguments
exec "$CLUSTER_DIR/agent" "$@"
END
    TOKEN=s3cr3t launch -H n1:1 --agent ./agent sh -c 'echo "$(hostname) $TOKEN"'
    assert_output 'n1 s3cr3t'
    assert_equal "$(head -2 arguments | xargs)" '2 n1'
    refute_matches "$(<arguments)" s3cr3t '[0-9a-f]{16}'
    script agent <<<'echo "visit this page to log in" >&2; sleep 60'
    launch -H n1 --agent ./agent --start-timeout 1 true
    assert_says 'did not answer within 1 s.*visit this page'
    assert_clean
    launch -H n1 --agent ./missing true
    assert_status 125
    assert_says "cannot run '.*missing': No such file"
}

@test "a failure is explained when an agent merges the streams, or the account is locked" {
    script agent <<<'"$CLUSTER_DIR/agent" "$@" 2>&1; exit 0'
    launch -H n1:1 --agent ./agent hostname
    assert_output n1
    launch -H n1 --agent ./agent --remote-tutti /missing true
    assert_says 'n1: tutti was not found at /missing'
    echo 'echo "This account is locked."; exit 1' >"$CLUSTER_DIR/home/.bashrc"
    launch -H n1 true
    assert_status 125
    assert_says 'n1: .*This account is locked'
}

@test "ssh forwards X11 only if it is asked to" {
    script bin/ssh <<<'echo "$*" >arguments; exec /usr/bin/ssh "$@"'
    launch -H n1:1 --agent bin/ssh --ssh-args '-iXkey' true
    assert_matches "$(<arguments)" ' -x -T '
    launch -H n1:1 --agent bin/ssh --ssh-args '-qY' true
    assert_status 0
    refute_matches "$(<arguments)" ' -x -T '
}

@test "ssh does not become the master of the user's other sessions" {
    printf 'ControlMaster auto\nControlPath /run/master-%%h\n' >>"$CLUSTER_DIR/home/.ssh/config"
    start -H n1:1 "${IDLE[@]}"
    await_ready 1
    on head test ! -e /run/master-n1
}

@test "doctor tells which hosts have only ssh, and an unusable choice of interfaces is said" {
    wall head "ip saddr $(address_of n2) tcp sport != 22 drop"
    launch doctor -H head,n1,n2
    assert_prints '^head .* local ' '^n1 .* TCP ' '^n2 .* ssh only '
    launch -H n1:1 --interfaces ib7 hostname
    assert_output n1
    assert_says_once 'no network interface here matches --interfaces'
}
