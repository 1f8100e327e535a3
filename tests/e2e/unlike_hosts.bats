# Hosts whose logins, paths and directories differ from the launcher's, and the launcher's other names.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness
load hosts

setup_file() {
    sandbox_setup_file
    cluster_up 1
    echo "$(address_of head) fabric0 # n1" >>"$CLUSTER_DIR/etc/hosts"
    mkdir "$FILE_SANDBOX/bin"
    ln -s "$TUTTI" "$FILE_SANDBOX/bin/orterun"
    ln -s "$TUTTI" "$FILE_SANDBOX/bin/mpiexec.hydra"
}

# login VARIABLE=VALUE...: writes ./agent, whose login on a host sets these.
login() { script agent <<<"exec \"\$CLUSTER_DIR/agent\" \"\$1\" env $* \"\$2\""; }

as() { capture "$FILE_SANDBOX/bin/$1" "${@:2}"; }

@test "another login keeps its own HOME and USER, and the same one only a HOME that it needs" {
    local show=(--agent ./agent -H n1:1 sh -c 'echo $USER $HOME ${LOGNAME-none}')
    login USER=ada HOME=/run
    capture env HOME="$PWD" USER=bob LOGNAME=bob tutti "${show[@]}"
    assert_output 'ada /run none'
    capture env HOME="$PWD" USER=bob tutti -x HOME "${show[@]}"
    assert_output "ada $PWD none"
    capture env HOME="$PWD" USER=ada LOGNAME=ada tutti "${show[@]}"
    assert_output "ada $PWD ada"
    capture env HOME=/Users/ada USER=ada LOGNAME=ada tutti "${show[@]}"
    assert_output 'ada /run ada'
}

@test "a program on a host's own PATH is found, by scripts too, after the launcher's" {
    script own/solver <<<'echo own'
    script given/solver <<<'echo given'
    login "PATH=$PWD/own:/usr/bin"
    launch --agent ./agent -H n1:1 solver
    assert_output own
    launch --agent ./agent -H n1:1 sh -c solver
    assert_output own
    PATH=$PATH:$PWD/given launch --agent ./agent -H n1:1 solver
    assert_output given
    PATH=$PATH:$PWD/given launch --agent ./agent -H n1:1 --host-env PATH solver
    assert_output own
    launch --agent ./agent -H n1:1 --prefix /opt solver
    assert_output own
    launch --agent ./agent -H n1:2 -n 1 true : -n 1 --prepend-env 'PATH[:]' /opt solver
    assert_output own
    PATH=$PATH:$PWD/given as mpiexec.hydra -launcher-exec ./agent -hosts n1 -envnone solver
    assert_output own
    launch --agent ./agent -H n1:1 -x PATH=/bin --prefix /opt printenv PATH
    assert_output /opt/bin:/bin
}

@test "--host-env and the options that pass on less leave a host its own variables" {
    local show=(sh -c 'echo $(hostname) ${SITE_A-none} ${SITE_B-none} ${ONLY-none} $SHELL')
    export SITE_A=here SITE_B=here SHELL=mine
    login SITE_A=there ONLY=there SHELL=its
    launch --agent ./agent -H head:1,n1:1 --host-env 'SITE_*' "${show[@]}"
    assert_lines 'head here here none mine' 'n1 there none none mine'
    as orterun --agent ./agent -H n1:1 "${show[@]}"
    assert_output 'n1 here here there mine'
    as orterun --agent ./agent -H n1:1 --unset-env ONLY "${show[@]}"
    assert_output 'n1 here here none mine'
    as mpiexec.hydra -launcher-exec ./agent -hosts head,n1 -n 2 -genvnone "${show[@]}"
    assert_lines 'head none none none mine' 'n1 there none there its'
    as mpiexec.hydra -launcher-exec ./agent -hosts n1 -envlist SITE_B "${show[@]}" : "${show[@]}"
    assert_lines 'n1 there here there its' 'n1 here here there mine'
    launch --host-env A=1 true
    assert_status 2
    assert_says 'it takes names'
}

@test "where the directory is missing, Open MPI's and Intel's dialects start at home and say so once" {
    local from=(capture sh -c 'mkdir -p /run/here && cd /run/here && exec "$@"' sh)
    "${from[@]}" "$FILE_SANDBOX/bin/orterun" -H head:1,n1:2 -n 3 pwd
    assert_lines /run/here "$CLUSTER_DIR/home" "$CLUSTER_DIR/home"
    assert_says_once "n1 lacks the directory '/run/here'"
    "${from[@]}" "$FILE_SANDBOX/bin/orterun" -H n1 --wdir /run/here pwd
    assert_status 125
    "${from[@]}" "$FILE_SANDBOX/bin/mpiexec.hydra" -hosts n1 pwd
    assert_status 125
    assert_says "cannot enter the directory '/run/here'"
    I_MPI_ROOT=/intel "${from[@]}" "$FILE_SANDBOX/bin/mpiexec.hydra" -hosts n1 -n 1 pwd
    assert_output "$CLUSTER_DIR/home"
    assert_says_once "n1 lacks the directory '/run/here'"
}

@test "the launching host is one host under its address and a second name" {
    local address show=(--agent false sh -c 'echo $TUTTI_LOCAL_SIZE')
    address=$(address_of head)
    launch -H "fabric0:1,$address:1,head:1,localhost:1" "${show[@]}"
    assert_lines 4 4 4 4
    printf 'fabric0 slots=2\nn1 slots=2\n' >hosts
    launch --hostfile hosts -H "$address:2" "${show[@]}"
    assert_lines 2 2
    printf 'rank 0=%s slot=0\nrank 1=head slot=0\n' "$address" >ranks
    launch --hostfile hosts --rankfile ranks "${show[@]}"
    assert_lines 2 2
    launch --hostfile hosts -H '^localhost' hostname
    assert_lines n1 n1
    launch --hostfile hosts --nolocal hostname
    assert_lines n1 n1
    launch pool start named -H head:1
    launch --pool named -H fabric0 hostname
    assert_output head
    launch pool stop named
}

@test "the name server is asked about few names, and one that does not answer holds up nothing" {
    need python3
    printf 'hosts: files dns\npasswd: files\n' >nsswitch.conf
    cat >server.py <<'END'
"""Runs a command beside a name server that knows two names of this host, and is silent about all others."""
import socket, subprocess, sys, threading
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
def serve():
    while True:
        query, client = server.recvfrom(512)
        print(query[13:13 + query[12]].decode(), file=open("asked", "a"))
        if query[13:].startswith((b"head-ib\0", b"login9\0")):
            is_a = query[-3] == 1
            record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(sys.argv[1])
            server.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([is_a]) + query[8:] + record * is_a, client)
threading.Thread(target=serve, daemon=True).start()
sys.exit(subprocess.call(sys.argv[2:]))
END
    local served=(capture unshare --mount sh -c 'mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$@"' sh
        python3 server.py "$(address_of head)" tutti)
    "${served[@]}" -H head-ib:1,head:1 --agent false printenv TUTTI_LOCAL_SIZE
    assert_lines 2 2
    printf 'head slots=2\nn1 slots=2\n' >hosts
    "${served[@]}" --hostfile hosts -H login9:1 --agent false hostname
    assert_output head
    "${served[@]}" map -H 'head-[1-1000]:1,other[1-1000]:1'
    assert_prints other1000
    (($(sort -u asked | wc -l) < 10))
}
