# What a failing network, host or launcher does to a running job.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness
load hosts

setup_file() {
    sandbox_setup_file
    need nft ss
    cluster_up 4
}

teardown() {
    unwall
    sandbox_teardown
}

# start_tree OPTION... PROGRAM...: n1 and n3 hang below the head, n2 below n1 and n4 below n3, all on TCP.
start_tree() {
    start -H 'n[1-4]:1' --fanout 2 "$@"
    await_ready 4
    eventually linked n1 head
    eventually linked n2 n1
    eventually linked n3 head
    eventually linked n4 n3
}

stop_counting() {
    touch stop
    finish
    assert_status 0
    assert_counts "$@"
}

ssh_to() { cluster procs "$1" | awk -v h="$2" '$3 == "ssh" && index($0, " " h " ") { print $1 }'; }

# Each try notes its number in a file. The first goes on for ever, and ignores SIGTERM.
WRITER='trap "" TERM; echo "ready $$ $TUTTI_RANK"; i=0
    while [ "$TUTTI_RESTART_COUNT" = 0 ] || [ $((i += 1)) -le 20 ]; do echo "$TUTTI_RESTART_COUNT" >>writes; sleep 0.05; done'

assert_tries_apart() { assert_equal "$(uniq writes | xargs)" '0 1'; }

@test "resets lose nothing, even once ssh is gone" {
    start_tree "${COUNT[@]}"
    local host
    for host in n2 n1 head; do
        [[ $(cluster reset "$host") ]]
        still_counts n2
        eventually linked n2 n1
        eventually linked n1 head
    done
    kill -KILL "$(ssh_to head n1)"
    [[ $(cluster reset head) ]]
    still_counts n2
    stop_counting n1 n2 n3 n4
    assert_silent
    assert_clean
}

@test "large input and output cross a relay unchanged while links are reset" {
    head -c 20M /dev/urandom >input
    start -n 2 -H n1:1,n2:1 --fanout 1 --stdin 1 sh -c \
        'head -c 10M; until [ -e was-reset ]; do sleep 0.05; done; exec cat' <input
    until gone "$job"; do
        [[ -z $(cluster reset n1) ]] || touch was-reset
        sleep 0.05
    done
    finish
    assert_status 0
    cmp input "$out"
}

@test "large input and output lose nothing with the relay that they cross" {
    head -c 10M /dev/urandom >input
    start -H n1:1,n2:1 --fanout 1 --recoverable --stdin 1 sh -c \
        'if [ "$TUTTI_RANK" = 0 ]; then echo $PPID >relay; exec sleep 60; fi
        until [ -s relay ]; do sleep 0.05; done; head -c 5M; kill -KILL $(cat relay); exec cat' <input
    finish
    assert_status 0
    assert_says 'lost n1'
    cmp input "$out"
}

@test "an outage loses nothing, and the hosts below it go round it" {
    start_tree --host-timeout 6 "${COUNT[@]}"
    cluster cut n1
    eventually linked n2 head
    still_counts n2
    await_says 'n1.*not answered'
    cluster heal n1
    still_counts n1
    stop_counting n1 n2 n3 n4
    refute_says '\bn[234]\b'
}

@test "links fall back to ssh when a firewall closes" {
    start_tree --host-timeout 6 "${COUNT[@]}"
    wall n1 'tcp dport 22 accept' 'tcp sport 22 accept' 'meta l4proto tcp reject with tcp reset'
    still_counts n1
    still_counts n2
    stop_counting n1 n2 n3 n4
}

@test "a killed supervisor or node is named at once, also below a lost relay" {
    start_tree --recoverable "${COUNT[@]}"
    kill -KILL "$(supervisor_on n1)"
    await_says 'n1.*SIGKILL'
    eventually linked n2 head
    still_counts n2
    kill -KILL "$(node_on n2)"
    await_says 'n2.*SIGKILL'
    stop_counting n3 n4
    assert_clean
}

@test "a node and its supervisor, killed together, are named at once" {
    start -H n1:1,n2:1 "${IDLE[@]}"
    await_ready 2
    local node supervisor
    node=$(node_on n2) supervisor=$(supervisor_on n2)
    kill -STOP "$supervisor"
    kill -KILL "$node" "$supervisor"
    finish 10
    assert_status 125
    assert_says 'n2.*SIGKILL'
}

@test "a frozen host is mentioned, given up, and cleans up when it wakes" {
    start -H n3:1,n4:1 --fanout 1 --host-timeout 2 "${IDLE[@]}"
    await_ready 2
    cluster freeze n4
    finish 10
    cluster thaw n4
    assert_status 125
    assert_says 'waiting for n4' 'lost n4: .*2 s'
    refute_says '\bn3\b'
    assert_clean
}

@test "a supervisor that hangs is killed by its node, and one that is stopped is not" {
    start -H n1:1,n2:1,n3:1 --recoverable --host-timeout 2 "${IDLE[@]}"
    await_ready 3
    local hung paused
    hung=$(supervisor_on n1) paused=$(supervisor_on n2)
    kill -STOP "$paused"
    "$(program hang)" "$hung" 3>&- &
    await_says 'lost .*n1'
    eventually gone "$hung"
    sleep 2
    stopped "$paused"
    kill -CONT "$paused"
    kill -TERM "$job"
    finish
    assert_clean
}

@test "a stopped node costs its host, and leaves nothing once it runs again" {
    local host node
    for host in n1 head; do
        start -H head:1,n1:1 --host-timeout 1 "${IDLE[@]}"
        await_ready 2
        node=$(node_on $host)
        kill -STOP "$node"
        finish
        assert_status 125
        assert_says "lost $host"
        gone "$node" || kill -CONT "$node"
        assert_clean
    done
}

@test "a hung node costs its host, and leaves nothing once it runs again" {
    local host tracer
    for host in n1 head; do
        start -H head:1,n1:1 --host-timeout 1 sh -c 'sleep 60 & echo "ready $$ $(hostname)"; wait'
        await_ready 2
        "$(program hang)" "$(node_on $host)" 3>&- &
        tracer=$!
        finish
        assert_status 125
        assert_says "lost $host"
        gone "$tracer" || kill "$tracer"
        assert_clean
    done
}

@test "a host that was given up ends its ranks when it returns to a job that goes on" {
    start_tree --recoverable --host-timeout 2 "${COUNT[@]}"
    local node
    node=$(node_on n3)
    cluster freeze n3
    await_says 'lost n3'
    cluster thaw n3
    eventually gone "$node"
    still_counts n4
    stop_counting n1 n2 n4
    assert_clean
}

@test "a host that stays cut off ends its own ranks" {
    start -H n1:1 --host-timeout 2 "${IDLE[@]}"
    await_ready 1
    eventually linked n1 head
    cluster cut n1
    finish
    assert_status 125
    eventually gone "${ready[0]}"
}

@test "so does one that is cut off while its link is still ssh's" {
    start -H n1:1 --host-timeout 2 "${IDLE[@]}"
    await_ready 1
    cluster cut n1
    finish
    assert_status 125
    eventually gone "${ready[0]}"
}

# Saves on SIGTERM, which takes a moment and more output than a pipe holds, and behind a wrapper that just dies.
SAVER=(sh -c 'sh -c "$0"; exit' 'trap "seq 500000; sleep 0.5; hostname >>saved; exit" TERM
    echo "ready $$"; while :; do sleep 0.05; done')

@test "when the launcher's host vanishes ranks may save, also below a relay, and the launcher is told why" {
    start -H n1:1,n2:1 --fanout 1 --host-timeout 2 "${SAVER[@]}"
    await_ready 2
    eventually linked n2 n1
    local nodes
    nodes=$(parent "$(parent "$(parent "${ready[0]}")")")" "$(parent "$(parent "$(parent "${ready[1]}")")")
    cluster freeze head
    cluster cut head
    for node in $nodes; do within 30 gone "$node"; done
    assert_equal "$(sort saved | xargs)" 'n1 n2'
    cluster heal head
    cluster thaw head
    finish
    assert_status 125
    refute_says 'status 0'
    assert_clean
}

@test "a daemon that has given the launcher up says so" {
    start -H n1:1 --agent "$CLUSTER_DIR/agent" --host-timeout 1 --grace 0.5 sh -c \
        'trap "echo x >>terms" TERM; echo "ready $$ n1"; while :; do sleep 0.05; done'
    await_ready 1
    eventually linked n1 head
    local node
    node=$(node_on n1)
    cluster freeze head
    cluster cut head
    within 30 gone "$node"
    assert_equal "$(<terms)" x
    cluster heal head
    cluster thaw head
    finish
    assert_status 125
    assert_says 'lost n1: its daemon gave up waiting: cannot reach the launcher on head'
    assert_clean
}

@test "ranks whose lease has run out get no time to save" {
    start -H n1:1 --restarts 1 --host-timeout 2 "${SAVER[@]}"
    await_ready 1
    cluster freeze head
    cluster cut head
    within 30 gone "${ready[0]}"
    [[ ! -e saved ]]
}

@test "a remote node that hangs for good is killed by its supervisor" {
    start -H n1:1 --host-timeout 1 "${IDLE[@]}"
    await_ready 1
    "$(program hang)" "$(node_on n1)" 3>&- &
    local tracer=$!
    finish
    within 30 gone "${ready[0]}"
    gone "$tracer" || kill "$tracer"
    assert_clean
}

@test "a host whose links all break waits for a stopped head" {
    start -H n1:1 --host-timeout 1 "${COUNT[@]}"
    await_ready 1
    eventually linked n1 head
    kill -STOP "$(head_pid)"
    kill -KILL "$(ssh_to head n1)"
    [[ $(cluster reset n1) ]]
    sleep 1.5
    kill -CONT "$(head_pid)"
    stop_counting n1
}

@test "a relay that gives up on the head spares a host below it that can still reach the head" {
    start -H n1:1,n2:1 --fanout 1 --recoverable --host-timeout 2 "${COUNT[@]}"
    await_ready 2
    eventually linked n1 head
    eventually linked n2 n1
    local relay
    relay=$(node_on n1)
    kill -STOP "$(head_pid)"
    wall n1 "ip saddr $(address_of head) drop"
    within 30 gone "$relay"
    kill -CONT "$(head_pid)"
    still_counts n2
    stop_counting n2
    refute_says 'lost .*n2'
}

@test "a paused launcher costs no job, and with full buffers no output" {
    start -H n1:1,n2:1 --fanout 1 --host-timeout 1 sh -c \
        'echo ready >&2; until [ -e go ]; do sleep 0.05; done; seq 1000000'
    await_says ready 2
    eventually linked n1 head
    eventually linked n2 n1
    cluster freeze head
    touch go
    sleep 3
    cluster thaw head
    finish
    assert_status 0
    assert_equal "$(wc -l <"$out")" 2000000
    refute_says lost
}

@test "a killed launcher leaves nothing on any host" {
    start_tree "${IDLE[@]}"
    kill -KILL "$job"
    finish
    assert_clean
}

@test "a killed head leaves nothing on any host" {
    start_tree "${IDLE[@]}"
    kill -KILL "$(head_pid)"
    finish
    assert_status 125
    assert_clean
}

@test "a launcher that is killed before any link is on TCP leaves nothing, though one of its addresses drops packets" {
    on head ip address add 198.19.254.1/32 dev eth0
    wall head 'ip daddr 198.19.254.1 drop'
    start -H n1:1 "${IDLE[@]}"
    await_ready 1
    kill -KILL "$job"
    finish
    within 15 gone "${ready[0]}"
    on head ip address delete 198.19.254.1/32 dev eth0
    assert_clean
}

@test "links find their way among useless addresses, by IPv6 too" {
    local host
    for host in head n1; do
        on "$host" ip link add docker0 up type bridge
        on "$host" ip address add 172.17.0.1/16 dev docker0
    done
    on head ip address add 198.19.255.1/32 dev docker0
    on head ip address add fd00::1/64 dev eth0 nodad
    on n1 ip address add fd00::2/64 dev eth0 nodad
    wall head 'tcp sport 22 accept' 'meta nfproto ipv4 drop'
    start -H n1:1 "${COUNT[@]}"
    await_ready 1
    eventually on n1 bash -c 'ss -Htn state established dst "[fd00::1]" | grep -q .'
    still_counts n1
    stop_counting n1
    for host in head n1; do
        on "$host" ip link delete docker0
        on "$host" ip -6 address flush dev eth0
    done
}

@test "connections without the key get nothing and harm nothing" {
    start_tree "${COUNT[@]}"
    local port
    port=$(on head ss -Hltn 'sport != 22' | awk '$4 ~ /^\*/ { sub(/.*:/, "", $4); print $4 }')
    on n2 bash -c 'exec 3<>"/dev/tcp/head/$0"; printf "GET / HTTP/1.0\r\n\r\n" >&3; cat <&3 >answer || true' "$port"
    (($(wc -c <answer) <= 7)) # at most a TLS alert
    on n2 bash -c 'for _ in {1..300}; do exec {fd}<>"/dev/tcp/head/$0"; printf "\026" >&$fd; done; touch held
        until [ -e stop ]; do sleep 0.1; done' "$port" &
    eventually test -e held
    [[ $(cluster reset n1) ]]
    eventually linked n1 head
    (($(find "/proc/$(head_pid)/fd" -type l | wc -l) < 300))
    stop_counting n1 n2 n3 n4
    assert_silent
}

@test "links keep to the chosen ports and interfaces" {
    on n1 ss -HKtn 'sport != 22' >/dev/null # an earlier test's socket may still be closing
    wall head 'tcp sport 22 accept' 'tcp dport 40001 accept' 'meta l4proto tcp drop'
    start -H n1:1 --port-range 40000-40001 --interfaces lo "${COUNT[@]}"
    local first=$job
    await_ready 1
    start -H n2:1 --port-range 40000-40001 --interfaces 198.18.0.0/15 "${COUNT[@]}"
    eventually linked n2 head
    assert_equal "$(on n1 ss -Htn 'sport != 22')" ''
    stop_counting n2
    select_job "$first"
    stop_counting n1
}

@test "old ranks on a cut-off host below a relay never run beside the new try" {
    start -H 'n[1-4]:1' --fanout 2 --spares 2 --restarts 1 --host-timeout 3 --grace 0 sh -c "$WRITER"
    await_ready 2
    eventually linked n2 n1
    local rank
    rank=$(awk '$1 == "ready" && $3 == 1 { print $2 }' "$out")
    cluster cut n2
    finish
    assert_status 0
    cluster heal n2
    within 30 gone "$rank"
    assert_tries_apart
}

@test "old ranks on a host that is lost early are paused before the new try starts" {
    only_ssh n1
    start -H n1:1,n2:1 --spares 1 --restarts 1 --host-timeout 10 sh -c "$WRITER"
    await_ready 1
    cluster cut n1
    kill -KILL "$(ssh_to head n1)"
    finish
    assert_status 0
    assert_tries_apart
    assert_says_once 'waiting until the ranks on n1 can no longer be running'
    stopped "${ready[0]}"
}

@test "old ranks on a cut-off host are paused before the last try's failure is reported" {
    start -H n1:1 --restarts 1 --host-timeout 2 sh -c '[ "$TUTTI_RESTART_COUNT" = 1 ] && exec "$@"' sh "${IDLE[@]}"
    await_ready 1
    cluster cut n1
    finish
    assert_status 125
    ! running "${ready[0]}" || fail "the rank still runs"
}

@test "old ranks on a frozen host are paused when it wakes, even if it is still cut off" {
    start -H n1:1,n2:1 --spares 1 --restarts 1 --host-timeout 2 sh -c "$WRITER"
    await_ready 1
    local all
    mapfile -t all < <(cluster procs n1 | awk '{ print $1 }')
    cluster cut n1
    cluster freeze n1
    finish
    assert_status 0
    kill -CONT "${all[@]}" || true
    eventually stopped "${ready[0]}"
    kill -KILL "${ready[0]}"
    cluster thaw n1
}

@test "old ranks are paused by their supervisor if only their node is stopped" {
    start -H n1:1,n2:1 --spares 1 --restarts 1 --host-timeout 2 sh -c "$WRITER"
    await_ready 1
    local node
    node=$(node_on 0)
    kill -STOP "$node"
    finish
    assert_status 0
    stopped "${ready[0]}"
    kill -CONT "$node"
    assert_clean
    assert_tries_apart
}

@test "a new lease continues the ranks, but not those that the user has paused" {
    only_ssh n1 # so that the node cannot tell a stopped head from an outage
    start -H n1:1 --name leased --restarts 1 --host-timeout 2 "${IDLE[@]}"
    await_ready 1
    local head rank=${ready[0]}
    head=$(head_pid)
    kill -STOP "$head"
    eventually stopped "$rank"
    kill -CONT "$head"
    eventually running "$rank"
    on head "$TUTTI" kill --signal STOP leased
    eventually stopped "$rank"
    kill -STOP "$head"
    sleep 2
    kill -CONT "$head"
    sleep 1
    stopped "$rank"
    on head "$TUTTI" kill --signal CONT leased
    eventually running "$rank"
    kill -TERM "$job"
    finish
    assert_status 143
    refute_says restart
}

@test "a head that is only stopped pauses no rank that has a lease" {
    start -H head:1,n1:1,n2:1 --fanout 1 --restarts 1 --host-timeout 6 sh -c \
        'trap "echo continued" CONT; echo "ready $$"; until [ -e stop ]; do sleep 0.05; done'
    await_ready 3
    eventually linked n2 n1
    kill -STOP "$(head_pid)"
    sleep 9
    kill -CONT "$(head_pid)"
    sleep 1
    touch stop
    finish
    assert_status 0
    refute_prints continued
}
