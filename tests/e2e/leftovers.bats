# The processes that ranks leave running, and those that wrappers put out of a signal's reach.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

# Prints a Python program that keeps a processor busy for so many seconds.
busy_for() { echo "import time
end = time.time() + $1
while time.time() < end: pass
print('computed')"; }

# Writes server.py: a daemon on the Unix socket `sock`, which writes `cleaned` once its last client has gone.
write_server() {
    cat >server.py <<'END'
import os, socket, time
os.setsid()
listener = socket.socket(socket.AF_UNIX)
listener.bind("sock")
listener.listen()
client, _ = listener.accept()
print("ready", os.getpid(), flush=True)
client.recv(1)
time.sleep(0.5)
open("cleaned", "w")
END
    cat >client.py <<'END'
import socket, time
line = socket.socket(socket.AF_UNIX)
while line.connect_ex("sock"): time.sleep(0.05)
time.sleep(60)
END
}

# Adds echo.py: a server that stays in its session, and prints once its client has gone.
write_echo_server() {
    cat >echo.py <<'END'
import os, socket
listener = socket.socket(socket.AF_UNIX)
listener.bind("sock")
listener.listen()
client, _ = listener.accept()
open("pid", "w").write(str(os.getpid()))
client.recv(1)
for _ in range(100): print("x" * 4000, flush=True)
open("survived", "w")
END
    write_server
}

@test "a writer behind a rank's output finishes, however the rank exits" {
    local code
    for code in 0 3; do
        launch -n 1 bash -c 'printf "b\na\n" > >(sleep 1.5; sort); echo data > >(sleep 1.5; cat >"out$0"); exit "$0"' $code
        assert_status $code
        assert_output $'a\nb'
        assert_equal "$(<out$code)" data
        refute_says 'left running'
    done
}

@test "one that still computes or moves data is waited for, and named" {
    launch -n 1 sh -c 'python3 -c "$0" & { for i in $(seq 32); do head -c 200000 /dev/zero; sleep 0.2; done; } >copy &' \
        "$(busy_for 6.5)"
    assert_status 0
    assert_output computed
    assert_equal "$(stat -c %s copy)" 6400000
    assert_says 'waiting for .*python3 -c.* for up to 10 min'
}

@test "a monitoring loop is stopped after 5 s, and named in the report" {
    launch -n 1 --report report.json sh -c 'echo "trap \"echo bye; exit\" TERM; while :; do ps aux >>log; sleep 1; done" >monitor
        sh monitor &'
    assert_status 0
    assert_output bye
    assert_says "stopped 'sh monitor' on "
    refute_says 'waiting for'
    assert_matches "$(jq -r '.events[] | select(.kind == "leftover") | .text' report.json)" 'sh monitor'
    assert_clean
}

@test "--linger bounds the wait, and SIGKILL follows the grace" {
    launch -n 1 --linger 0.5 --grace 0.5 sh -c 'trap "" TERM; python3 -c "$0" &' "$(busy_for 50)"
    assert_status 0
    assert_says "stopped '.*python3 -c" "killed '.*python3 -c"
    assert_clean
}

@test "an interrupt or the time limit ends the wait, and the status says that work was cut short" {
    start -n 1 sh -c 'python3 -c "$0" &' "$(busy_for 50)"
    await_says 'waiting for'
    kill -TERM "$job"
    finish
    assert_status 143
    launch -n 1 --timeout 7 sh -c 'python3 -c "$0" &' "$(busy_for 50)"
    assert_status 124
    assert_clean
}

@test "a leftover serves the ranks of other hosts until the last has ended, and its output arrives" {
    cluster_up 0
    launch --launcher local -H a:1,b:1 --linger 0.2 sh -c 'if [ "$TUTTI_RANK" = 0 ]; then
            (sleep 2; echo served; touch answer) &
        else until [ -e answer ]; do sleep 0.05; done; fi'
    assert_status 0
    assert_output served
}

@test "a daemon that an outsider uses is left alone, and named" {
    write_server
    background python3 client.py
    local client=$job
    launch -n 1 sh -c 'python3 server.py >said & until [ -s said ]; do sleep 0.05; done'
    assert_status 0
    assert_says "left '.*server.py' \(pid [0-9]+\) running"
    kill "$client"
    eventually test -e cleaned
}

@test "one batch line's end spares the ssh master that another line uses" {
    cluster_up 1
    local ssh="ssh -o ControlMaster=auto -o ControlPersist=30 -o ControlPath=$PWD/master n1"
    cat >lines <<END
sh -c '$ssh touch $PWD/first; until [ -e second ]; do sleep 0.05; done'
sh -c 'until [ -e first ]; do sleep 0.05; done; $ssh "touch $PWD/second; sleep 2; echo survived"'
END
    launch batch -H head:2 --linger 0.2 lines
    assert_status 0
    assert_output survived
    assert_says "left 'ssh: .*running on head"
}

@test "a tmux server is left alone, since it may hold the user's own sessions" {
    need tmux
    start -n 1 --linger 0.2 sh -c 'tmux -S sock new -d sleep 60; echo "ready $$"; until [ -e go ]; do sleep 0.05; done'
    await_ready 1
    tmux -S sock new -d -s mine sleep 60
    touch go
    finish
    assert_says "left 'tmux.*running"
    tmux -S sock has-session -t mine
    tmux -S sock kill-server
}

@test "a helper that cleans up after stopped ranks gets its time" {
    write_server
    start -n 1 sh -c 'python3 server.py & exec python3 client.py'
    await_ready 1
    kill -TERM "$job"
    finish
    assert_status 143
    [ -e cleaned ]
    assert_clean
}

@test "a program under timeout or setsid gets its signals and its grace" {
    local wrapper
    echo 'trap "echo warned" USR1; trap "trap \"\" TERM; sleep 0.5; echo saved; exit" TERM; echo "ready $$"
        while :; do sleep 0.05; done' >saver
    for wrapper in 'timeout 100' 'setsid timeout 100' 'setsid -w'; do
        start -n 1 bash -c "trap : USR1; (trap '' USR1; exec $wrapper env --default-signal bash saver); echo wrong"
        await_ready 1
        kill -USR1 "$job"
        await_output warned
        kill -TSTP "$job"
        eventually stopped "${ready[0]}"
        kill -CONT "$job"
        kill -TERM "$job"
        finish
        assert_status 143
        assert_prints '^saved$'
        assert_clean
    done
}

@test "the report of a stopped wrapper has its program's memory and CPU time" {
    local wrapper hog='import os, time
x = bytearray(b"x") * 100_000_000
while time.process_time() < 0.5: pass
print("ready", os.getpid(), flush=True); time.sleep(60)'
    for wrapper in 'python3 -c "$0"; exit' 'trap "exit 1" TERM; timeout 100 python3 -c "$0" & wait'; do
        start -n 1 --report report.json sh -c "$wrapper" "$hog"
        await_ready 1
        kill -TERM "$job"
        finish
        assert_json report.json '.ranks[0] | [.max_rss_kb > 95000, .cpu_seconds > 0.45]' '[true,true]'
    done
}

@test "a helper outlives the workers of a rank that has crashed, and the launcher's SIGKILL" {
    write_server
    launch -n 1 --linger 0.3 sh -c 'python3 server.py >said & python3 client.py &
        until [ -s said ]; do sleep 0.05; done; kill -SEGV $$'
    assert_status 139
    rm cleaned sock
    local victim
    for victim in launcher supervisor rank; do
        start -n 1 sh -c 'python3 server.py & exec python3 client.py'
        await_ready 1
        case $victim in
        launcher) kill -KILL "$job" ;;
        supervisor) kill -KILL "$(parent "$(parent "${ready[0]}")")" ;;
        rank) kill -KILL "$(parent "${ready[0]}")" ;;
        esac
        finish
        eventually rm cleaned
        rm sock
        assert_clean
    done
}

@test "an interrupt or the time limit that cuts off an idle leftover is no success" {
    start -n 1 sh -c 'sleep 60 & echo "ready $$"'
    await_ready 1
    eventually gone "${ready[0]}"
    sleep 0.3
    kill -TERM "$job"
    finish
    assert_status 143
    launch -n 1 --timeout 1 sh -c 'sleep 60 &'
    assert_status 124
    assert_says 'time limit'
}

@test "a shared ssh master keeps its jump host's helper when the job is stopped" {
    cluster_up 2
    local signal ssh client
    for signal in TERM KILL; do
        ssh="ssh -J n2 -o ControlMaster=auto -o ControlPersist=1 -o ControlPath=$PWD/$signal n1"
        start -n 1 sh -c "$ssh 'echo ready 1; sleep 60' | cat"
        await_ready 1
        local launcher=$job
        background sh -c "$ssh 'echo ready 1; until [ -e $PWD/go$signal ]; do sleep 0.05; done; echo survived'"
        await_ready 1
        client=$job
        select_job "$launcher"
        kill -$signal "$job"
        finish
        sleep 0.5
        touch go$signal
        select_job "$client"
        finish
        assert_prints survived
    done
}

@test "a rank's own program and pipeline are stopped even if it has a client outside" {
    write_echo_server
    background python3 client.py
    start -n 1 --grace 0.5 sh -c 'sleep 61 | setsid -w python3 echo.py | sleep 62'
    eventually test -s pid
    kill -TERM "$job"
    finish
    assert_status 143
    refute_says 'processes outside'
    refute_matches "$(processes)" echo.py 'sleep 6[12]'
}

@test "a server under nohup that an outsider uses stays, and can go on printing" {
    write_echo_server
    background python3 client.py
    local client=$job
    launch -n 1 --linger 0.2 sh -c 'sleep 61 | nohup python3 echo.py & until [ -s pid ]; do sleep 0.05; done'
    assert_status 0
    assert_says "left '.*echo.py" "stopped 'sleep 61'"
    kill "$client"
    eventually test -e survived
    assert_clean
}

@test "an ssh-agent that an outsider uses stays, though it hides its descriptors" {
    need root setpriv ssh-agent
    write_server
    local dir
    dir=$(mktemp -d /dev/shm/agent.XXXXXX)
    cp "$TUTTI" "$dir/tutti"
    chmod 777 "$dir"
    ln -s "$dir/sock" sock
    background python3 client.py
    capture setpriv --reuid 54328 --regid 54328 --clear-groups env -C "$dir" TUTTI_STATE_DIR="$dir" TMPDIR="$dir" \
        ./tutti -n 1 --linger 2 sh -c 'ssh-agent -a "$PWD/sock" | grep -o "pid [0-9]*"'
    assert_says "left 'ssh-agent"
    kill "${output#pid }"
    rm -r "$dir"
}

@test "an upload by send(2) counts as work, also through a pause, and a Python monitor does not" {
    cat >receive.py <<'END'
import socket
listener = socket.create_server(("127.0.0.1", 0))
print("ready", listener.getsockname()[1], flush=True)
print(len(listener.accept()[0].makefile("rb").read()))
END
    background python3 receive.py
    await_ready 1
    local receiver=$job
    start -n 1 sh -c 'python3 -c "$0" &' "import socket, time
line = socket.create_connection(('127.0.0.1', ${ready[0]}))
for pause in [0.2] * 9 + [9, 0]:
    line.sendall(bytes(200000)); time.sleep(pause)"
    local uploader=$job
    launch -n 1 --linger 8 sh -c 'while :; do python3 -S -c "import json, argparse, decimal, logging"; sleep 1; done &'
    refute_says 'waiting for'
    select_job "$uploader"
    finish
    refute_says stopped
    select_job "$receiver"
    finish
    assert_prints '^2200000$'
}

@test "an upload through an ssh master counts as work" {
    cluster_up 1
    local ssh="ssh -o ControlMaster=auto -o ControlPersist=3 -o ControlPath=$PWD/master n1"
    head -c 24000000 /dev/zero >big
    capture sh -c "$ssh true"
    launch -n 1 sh -c "$ssh 'for i in \$(seq 24); do head -c 1000000; sleep 0.25; done >$PWD/copy' <big &"
    assert_status 0
    assert_says "waiting for 'ssh"
    cmp big copy
}

@test "the writers of a rank that is killed from outside finish" {
    launch -n 1 bash -c 'exec > >(sleep 1; gzip >out.gz); seq 1000; kill -KILL $$'
    assert_status 137
    assert_equal "$(zcat out.gz | wc -l)" 1000
}

@test "a stopped rank's filters get all of its output" {
    local script
    echo 'trap "sleep 0.3; echo saved; exit" TERM; echo begun; echo "ready $$" >&3; while :; do sleep 0.05; done' >saver
    for script in 'exec sh saver > >(gzip >out.gz)' 'sh saver | gzip >out.gz' 'sh saver | cat | gzip >out.gz'; do
        start -n 1 bash -c "exec 3>&1; $script"
        await_ready 1
        kill -TERM "$job"
        finish
        assert_equal "$(zcat out.gz | xargs)" 'begun saved'
        assert_clean
    done
}

@test "a filter that outlasts its input gets the signal after all" {
    start -n 1 bash -c 'trap : TERM; sleep 60 | sh -c "echo ready \$\$; exec sleep 60"'
    await_ready 1
    kill -TERM "$job"
    finish 30
    refute_says killing
    assert_clean
}
