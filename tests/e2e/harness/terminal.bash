# An interactive shell on a real pseudo-terminal. It is the current job: await_output reads the screen.

terminal_open() {
    mkfifo "$SANDBOX/keyboard"
    exec {keyboard}<>"$SANDBOX/keyboard"
    background env SHELL=/bin/sh TERM=dumb HISTFILE= script -qfec \
        'stty rows 40 cols 132 -echo; PS1="\nprompt \$?\n" exec bash --norc --noediting -i' /dev/null <"$SANDBOX/keyboard"
    await_prompt
}

# enter LINE
enter() { printf '%s\n' "$1" >&"$keyboard"; }

# press ctrl-c|ctrl-d|ctrl-z
press() {
    local -A keys=([ctrl-c]=$'\003' [ctrl-d]=$'\004' [ctrl-z]=$'\032')
    printf %s "${keys[$1]}" >&"$keyboard"
}

# await_prompt: waits for the shell's next prompt. Sets status to the last command's, and output to the screen.
await_prompt() {
    await_output '^prompt [0-9]+' $((++prompt_count)) || return
    output=$(tr -d '\r' <"$out")
    # shellcheck disable=SC2034 # assert_status reads it.
    status=$(awk -v n="$prompt_count" '/^prompt [0-9]+/ && ++seen == n { print $2 }' <<<"$output")
}

# Closes the terminal, as a dropped connection does.
hang_up() { kill -KILL "$job" && finish; }
