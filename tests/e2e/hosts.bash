# What the tests of many hosts share.
# shellcheck disable=SC2016,SC2034,SC2154 # The ranks' shell expands these; the harness sets the rest.

IDLE=(sh -c 'echo "ready $$ $(hostname)"; exec sleep 60')
# Numbers its lines until the file "stop" appears, and then says how many there were.
COUNT=(bash -c 'i=0; read -r h </proc/sys/kernel/hostname; echo "ready $$ $h"; exec 9<> <(:)
    until [ -e stop ]; do echo "$h $((++i))"; read -rt 0.05 -u 9; done; echo "$h counted $i"')

# assert_counts HOST...: each one's lines came once and in order.
assert_counts() {
    local host last
    for host; do
        last=$(awk -v h="$host" '$1 == h && $2 == "counted" { print $3 }' "$out")
        [[ $last ]] || fail "$host did not finish" || return
        assert_equal "$(awk -v h="$host" '$1 == h && NF == 2 { print $2 }' "$out")" "$(seq "$last")" || return
    done
}

# still_counts HOST: waits until more of its lines have come.
still_counts() { await_output "^$1 " $(($(grep -c "^$1 " "$out") + 3)); }

# supervisor_on HOST: prints the pid of the supervisor whose rank said "ready PID HOST".
supervisor_on() { parent "$(awk -v h="$1" '$1 == "ready" && $3 == h { print $2 }' "$out")"; }

# node_on HOST: prints the pid of that supervisor's node.
node_on() { parent "$(supervisor_on "$1")"; }

# Prints the pid of the current job's head, which is the child of the command.
head_pid() { pgrep -P "$job"; }

address_of() { awk -v h="$1" '$3 == h { print $1 }' "$CLUSTER_DIR/etc/hosts"; }

# linked HOST PEER: the two have a TCP connection that is neither sshd's nor slurmd's.
linked() { [[ $(on "$1" ss -Htn state established "dst $2 and not ( sport 22 or dport 22 or sport 6818 or dport 6818 )") ]]; }

# wall HOST RULE...: filters what reaches HOST, until unwall.
wall() {
    local rule script='add table inet wall; add chain inet wall in { type filter hook input priority 0; }'
    for rule in 'iif lo accept' "${@:2}"; do script+="; add rule inet wall in $rule"; done
    on "$1" nft "$script"
    walled+=("$1")
}

only_ssh() { wall "$1" 'tcp dport 22 accept' 'tcp sport 22 accept' drop; }

unwall() {
    local host
    for host in "${walled[@]}"; do on "$host" nft flush ruleset; done
}

# script NAME: makes an executable from standard input.
script() {
    mkdir -p "$(dirname "$1")"
    { echo '#!/bin/bash' && cat; } >"$1"
    chmod +x "$1"
}
