#!/usr/bin/env bats
# tutti under an interactive shell, on a pseudo-terminal.

load harness

setup() {
    sandbox_setup
    echo 'echo "ready $$"; until [ -e stop ]; do sleep 0.05; done; echo finished' >worker
    terminal_open
}

@test "Ctrl-C ends the job with status 130" {
    enter 'tutti -n 2 sh worker'
    await_ready 2
    press ctrl-c
    await_prompt
    assert_status 130
    gone "${ready[0]}" && gone "${ready[1]}"
}

@test "Ctrl-C reaches each rank once, and a second one kills" {
    echo 'trap "echo interrupted rank" INT; echo "ready $$"; while :; do sleep 0.05 & wait; done' >stubborn
    enter 'tutti -n 2 sh stubborn'
    await_ready 2
    press ctrl-c
    await_output 'interrupted rank' 2
    sleep 0.2 # Two signals in quick succession count as one.
    press ctrl-c
    await_prompt
    assert_status 130
    assert_equal "$(grep -c 'interrupted rank' "$out")" 2
    gone "${ready[0]}" && gone "${ready[1]}"
}

@test "Ctrl-C also ends the shell loop around tutti" {
    enter "bash -c 'for i in 1 2; do tutti -n 1 sh worker; done'"
    await_ready 1
    press ctrl-c
    await_prompt
    assert_status 130
}

@test "Ctrl-Z stops the ranks and fg continues them, again and again" {
    enter 'tutti -n 2 sh worker'
    await_ready 2
    local _
    for _ in 1 2; do
        press ctrl-z
        await_prompt
        assert_prints Stopped
        eventually stopped "${ready[0]}"
        eventually stopped "${ready[1]}"
        enter fg
        eventually running "${ready[0]}"
        eventually running "${ready[1]}"
    done
    touch stop
    await_prompt
    assert_status 0
    assert_equal "$(grep -c '^finished' "$out")" 2
}

@test "a stopped job can be killed from the shell" {
    enter 'tutti -n 2 sh worker'
    await_ready 2
    press ctrl-z
    await_prompt
    enter 'kill %1'
    eventually gone "${ready[0]}"
    eventually gone "${ready[1]}"
}

@test "typed lines and Ctrl-D reach rank 0" {
    enter "tutti -n 2 sh -c 'echo ready; sed \"s/^/rank \$TUTTI_RANK read /\"'"
    await_ready 2
    enter hello
    await_output '^rank 0 read hello'
    press ctrl-d
    await_prompt
    assert_status 0
}

@test "a launcher in the background leaves the terminal to the shell, and reads it after fg" {
    enter "tutti -n 1 sh -c 'echo ready \$PPID; read -r line; echo \"rank read \$line\"' & echo \$! >launcher"
    await_prompt
    await_ready 1
    enter 'echo "the shell read this"'
    await_prompt
    assert_prints '^the shell read this'
    running "$(<launcher)"
    enter fg
    eventually in_foreground "$(<launcher)"
    enter hello
    await_prompt
    assert_status 0
    assert_prints '^rank read hello'
}

in_foreground() { [[ $(ps -o stat= -p "$1") == *+* ]]; }

@test "after Ctrl-Z and bg the job runs to its end while the user types" {
    enter 'tutti -n 2 sh worker'
    await_ready 2
    press ctrl-z
    await_prompt
    enter bg
    await_prompt
    enter 'touch stop'
    await_output '^finished' 2
}

@test "a pager gets the keys that are typed for it" {
    cat >pager <<'E'
read -r _
stty -icanon </dev/tty
echo "ready $$"
sleep 0.5
echo "keys: $(timeout --foreground 5 head -c 3 </dev/tty)"
stty icanon </dev/tty
touch finish
E
    enter "tutti -n 1 sh -c 'echo; until [ -e finish ]; do sleep 0.05; done' | sh pager"
    await_ready 1
    enter jkq
    await_output 'keys: jkq'
}

@test "a hang-up ends the job and leaves nothing" {
    enter 'tutti -n 2 --report report.json sh worker'
    await_ready 2
    hang_up
    assert_clean
    assert_json report.json '[.status, .cause.kind]' '[129,"interrupted"]'
}

@test "under nohup the job outlives the terminal" {
    enter 'nohup tutti -n 2 sh worker &'
    eventually has_lines nohup.out '^ready' 2
    hang_up
    sleep 0.3
    touch stop
    eventually has_lines nohup.out '^finished' 2
    assert_clean
}

@test "a program that buffers on a pipe shows its lines at once" {
    enter "tutti -n 2 sh -c 'sh worker | sed s/ready/prompt-line/'"
    await_output '^prompt-line' 2
}

@test "ranks see a terminal of the same size, but not when output is piped" {
    echo 'if [ -t 1 ]; then echo "terminal $(stty size <&2)"; else echo pipe; fi' >asks
    enter 'tutti -n 1 sh asks; tutti -n 1 sh asks | cat'
    await_prompt
    assert_prints '^terminal 40 132$' '^pipe$'
}

@test "line ends are translated once, and the terminal's settings stay" {
    enter 'stty -g >before; tutti -n 1 printf "one\ntwo\n"; stty -g >after'
    await_prompt
    assert_matches "$(<"$out")" $'^one\r$' $'^two\r$'
    cmp before after
}

@test "a wide job runs on a terminal" {
    enter 'tutti -n 400 echo line'
    await_prompt
    assert_status 0
    assert_equal "$(grep -c '^line$' <<<"$output")" 400
}
