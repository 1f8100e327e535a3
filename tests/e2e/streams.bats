#!/usr/bin/env bats
# Standard input, output and error on one host.

load harness

# assert_whole FILE LENGTH COUNT RANKS: FILE holds just what "lines LENGTH COUNT" writes on that many ranks.
assert_whole() {
    local letters=abcdefgh rank
    assert_equal "$(LC_ALL=C sort "$1" | uniq -c | awk '{ print $1, $2 }' | cksum)" "$(
        for ((rank = 0; rank < $4; rank++)); do
            echo "$3 $(head -c $(($2 - 1)) /dev/zero | tr '\0' "${letters:rank:1}")"
        done | cksum
    )"
}

@test "lines that are written in blocks are never torn" {
    local shape
    for shape in 100:20000 3000:500 10000:200 300000:8; do
        launch -n 4 "$(program lines)" "${shape%:*}" "${shape#*:}"
        assert_status 0
        assert_whole "$out" "${shape%:*}" "${shape#*:}" 4
    done
}

@test "a long pause between two stdio blocks tears no line" {
    launch -n 2 "$(program lines)" 100 2000 pause
    assert_whole "$out" 100 2000 2
}

@test "an outage in the middle of a long line does not tear it" {
    cluster_up 1
    cat >rank <<'END'
part() { head -c "$2" /dev/zero | tr '\0' "$1"; }
if [ "$TUTTI_RANK" = 0 ]; then
    part a 1999999; touch begun
    until [ -e cut ]; do sleep 0.05; done
    echo
else
    until [ -e cut ]; do sleep 0.05; done
    part b 1999999; echo
fi
END
    start -H n1:1,head:1 sh rank
    eventually test -e begun -a -s "$out"
    cluster cut n1
    touch cut
    sleep 6
    cluster heal n1
    finish 40
    assert_status 0
    assert_whole "$out" 2000000 1 2
}

@test "a long line that is never finished does not silence the others for good" {
    start -n 2 sh -c 'if [ "$TUTTI_RANK" = 0 ]; then head -c 1M /dev/zero | tr "\0" a; else
        until [ -e go ]; do sleep 0.02; done; echo news; fi; exec sleep 60'
    eventually test -s "$out"
    touch go
    within 30 grep -q news "$out"
}

@test "lines stay whole where output and errors share a pipe" {
    capture sh -c 'tutti -n 4 sh -c "exec $0 3000 1000 >&\$((TUTTI_RANK % 2 + 1))" 2>&1 | cat' "$(program lines)"
    assert_whole "$out" 3000 1000 4
}

@test "each rank's lines keep their order" {
    launch -n 3 sh -c 'seq -f "$TUTTI_RANK %g" 20000'
    local rank
    for rank in 0 1 2; do
        cmp <(grep "^$rank " "$out") <(seq -f "$rank %g" 20000)
    done
}

@test "output and errors stay apart" {
    launch -n 2 sh -c 'echo out; echo err >&2'
    assert_lines out out
    assert_equal "$stderr" $'err\nerr'
}

@test "binary output is unchanged, with no line end added" {
    { head -c 3M /dev/urandom && head -c 9M /dev/zero && printf 'a\r\nb'; } >data
    launch -n 1 sh -c 'cat data; cat data >&2'
    assert_status 0
    cmp data "$out"
    cmp data "$err"
}

@test "unfinished last lines are not lost" {
    launch -n 3 sh -c 'printf "<%s>" "$TUTTI_RANK"'
    assert_prints '<0>' '<1>' '<2>'
}

@test "output written just before a crash arrives" {
    launch -n 1 sh -c 'seq 50000; printf unfinished; kill -SEGV $$'
    assert_status 139
    cmp "$out" <(seq 50000 && printf unfinished)
}

@test "a message of tutti's starts on a line of its own" {
    launch -n 1 sh -c 'printf unfinished >&2; exit 1'
    assert_says '^tutti: rank 0'
}

@test "--tag-output names the rank on every line, once" {
    launch -n 2 --tag-output sh -c 'printf "one\n\ntw"; sleep 0.3; echo o; echo err >&2'
    assert_equal "$(sed -E 's/^\[([0-9]+,)?([01])\][^ :]*:? ?/\2 /' "$out" | sort -s -k1,1)" $'0 one\n0 \n0 two\n1 one\n1 \n1 two'
    assert_says '^\[.*0\].*err$' '^\[.*1\].*err$'
}

@test "a prompt appears without a line end, and its answer goes to rank 0 alone" {
    mkfifo keys
    exec {keys}<>keys
    start -n 2 sh -c '[ "$TUTTI_RANK" = 1 ] || printf "go on? "; read -r answer; echo "[$TUTTI_RANK:$answer]"' <keys
    await_output 'go on\? '
    echo yes >&"$keys"
    finish
    assert_prints '\[0:yes\]' '\[1:\]'
}

@test "a prompt after much output appears, whatever it looks like" {
    { yes x | head -n 4000 && printf 'Enter name '; } >text
    start -n 1 sh -c 'cat text; exec sleep 60'
    await_output 'Enter name'
}

@test "a progress bar moves, and is not broken by itself" {
    start -n 1 sh -c 'for step in 10 20; do printf "\r%s%%" $step; until [ -e $step ]; do sleep 0.02; done; done; echo'
    await_output '10%'
    touch 10
    await_output '20%'
    touch 20
    finish
    assert_output $'\r10%\r20%'
}

@test "a rank's unanswered prompt does not silence the others for good" {
    start -n 2 sh -c 'if [ "$TUTTI_RANK" = 0 ]; then printf "waiting"; else
        until [ -e go ]; do sleep 0.02; done; echo news; fi; exec sleep 60'
    await_output waiting
    touch go
    await_output news
}

@test "large input arrives intact, from a file and from a pipe, on rank 0 or another" {
    head -c 20M /dev/urandom >data
    local rank
    for rank in 0 1; do
        launch -n 2 --stdin "$rank" sh -c 'cat >"copy$TUTTI_RANK"' <data
        assert_status 0
        cmp data "copy$rank"
        [[ ! -s copy$((1 - rank)) ]]
        launch -n 2 --stdin "$rank" sh -c 'sleep 0.2; cat' < <(cat data)
        cmp data "$out"
    done
}

@test "input that no rank reads stays unread" {
    capture sh -c 'seq 3 | while read -r number; do tutti -n 2 echo "$number"; done'
    assert_lines 1 1 2 2 3 3
    seq 3 >numbers
    capture sh -c 'tutti -n 1 sh -c "read -r first"; cat' <numbers
    assert_lines 2 3
}

@test "--stdin none gives every rank an empty input" {
    capture sh -c 'tutti -n 2 --stdin none wc -c; cat' <<<kept
    assert_lines 0 0 kept
}

@test "endless input does not hold a job that has ended" {
    capture sh -c 'yes | tutti -n 2 --stdin 1 head -n 1'
    assert_status 0
    assert_output y
    assert_clean
}

@test "a launcher whose streams are closed still runs the job" {
    capture sh -c 'tutti -n 2 sh -c "cat; touch ran\$TUTTI_RANK" <&- >&- 2>&-'
    assert_status 0
    [[ -e ran0 && -e ran1 ]]
}

@test "a reader that pauses holds the ranks back, and then gets every byte" {
    background sh -c 'tutti -n 4 sh -c "touch started; $0 100 250000; touch finished" |
        { until [ -e go ]; do sleep 0.05; done; wc -c; }' "$(program lines)"
    eventually test -e started
    sleep 1.5
    [[ ! -e finished ]]
    touch go
    finish
    assert_output 100000000
}

@test "output waits for a reader that starts long after the ranks have ended" {
    capture sh -c 'tutti -n 2 seq 20000 | { sleep 3; wc -l; }'
    assert_output 40000
    assert_silent
}

@test "a stalled reader of the output does not hold back errors" {
    background sh -c 'tutti -n 2 sh -c "[ \$TUTTI_RANK = 0 ] && exec yes; sleep 0.3; echo alive >&2" | sleep 60'
    await_says alive
}

@test "a closed pipe ends the job quietly with status 141" {
    background bash -c 'tutti -n 2 yes | head -n 1; exit "${PIPESTATUS[0]}"'
    finish 5
    assert_status 141
    assert_output y
    assert_clean
}

@test "output that cannot be written is a failure, and says why" {
    capture sh -c 'tutti -n 2 echo result >/dev/full'
    assert_status 125
    assert_says_once '^tutti: .*No space left'
    capture sh -c 'tutti -n 2 sh -c "echo result >&2" 2>/dev/full'
    assert_status 125
    assert_clean
}

@test "what is written to a closed stream is a failure, for every command" {
    local command
    for command in '-n 2 echo result' '-n 1 --report /dev/stdout true' 'map -n 1 true' --version --help \
        'batch lines' 'pool start closed'; do
        echo 'echo result' >lines
        capture sh -c "tutti $command >&-"
        assert_status 125
        assert_says '^tutti: .*cannot write'
    done
    capture sh -c 'tutti -n 2 sh -c "echo result >&2" 2>&-'
    assert_status 125
    capture sh -c 'tutti -n 1 --report-bindings true 2>&-'
    assert_status 125
    assert_clean
}

@test "output past the file size limit is a failure too" {
    capture sh -c 'ulimit -Sf 4096; exec tutti -n 1 seq 1000000 >big'
    assert_status 125
    assert_says '^tutti: .*[Ff]ile too large'
    assert_clean
}

@test "a pipe that another program made non-blocking loses nothing" {
    capture sh -c '{ dd oflag=nonblock count=0 status=none; tutti -n 2 seq 100000; } | { sleep 0.5; wc -l; }'
    assert_output 200000
}

@test "the launcher does not make its own streams non-blocking" {
    echo 'cat "/proc/$1/fdinfo/0" "/proc/$1/fdinfo/1" | grep flags' >flags
    capture sh -c ': | sh -c "sh flags \$\$ >before & wait; tutti -n 1 sh flags \$\$; true" | cat'
    assert_output "$(<before)"
}
