# Runs commands in sessions of their own, with their output in files, on the cluster's head if there is one.
# shellcheck disable=SC2034 # The tests read what is set here.

# background COMMAND...: sets job, the command's pid and process group, and out and err, its output files.
background() {
    local files=$SANDBOX/jobs/$((++job_count)) where=()
    [[ -z ${CLUSTER_DIR-} ]] || where=("$ROOT/tests/cluster" exec "${ON:-head}")
    out=$files.out err=$files.err
    printf '%s\n' "$*" >"$files.command"
    : >"$out" 2>"$err"
    setsid env --default-signal "${where[@]}" "$@" <&0 >>"$out" 2>>"$err" 3>&- 4>&- &
    job=$!
    job_files[job]=$files
}

# select_job PID: makes an earlier job the one that the other functions mean.
select_job() { job=$1 out=${job_files[$1]}.out err=${job_files[$1]}.err; }

# finish [SECONDS]: waits for the job, and sets status, output, lines and stderr from the first MB of its output.
finish() {
    (($# == 0)) || within "$1" gone "$job" || return
    status=0
    wait "$job" 2>/dev/null || status=$?
    output=$(head -c 1M "$out" | tr -d '\0')
    stderr=$(head -c 1M "$err" | tr -d '\0')
    mapfile -t lines < <(printf '%s' "$output")
}

capture() { background "$@" && finish; }
start() { background "$TUTTI" "$@"; }
launch() { capture "$TUTTI" "$@"; }

has_lines() { (($(grep -cE -- "$2" "$1") >= $3)); }
has_lines_or_ended() { has_lines "$@" || gone "$job"; }

# await_lines FILE PATTERN [COUNT]: waits for matching lines, unless the job ends without them.
await_lines() {
    eventually has_lines_or_ended "$1" "$2" "${3:-1}" || return
    has_lines "$1" "$2" "${3:-1}" || fail "the job ended before ${3:-1} lines matched /$2/"
}

await_output() { await_lines "$out" "$@"; }
await_says() { await_lines "$err" "$@"; }

# await_ready COUNT: waits for COUNT lines "ready WORD ...", and puts each WORD, a pid by custom, in ready.
await_ready() {
    await_output '^ready\b' "$1" || return
    mapfile -t ready < <(awk '$1 == "ready" { print $2 }' "$out" | tr -d '\r')
}

# parent PID
parent() { awk '$1 == "PPid:" { print $2 }' "/proc/$1/status"; }

# kill_tutti_at_once RANK_PID: kills the job's command and that rank's supervisor and node, so that none can clean up.
kill_tutti_at_once() {
    local supervisor all
    supervisor=$(parent "$1")
    all=("$job" "$supervisor" "$(parent "$supervisor")")
    kill -STOP "${all[@]}"
    kill -KILL "${all[@]}"
}

show_jobs() {
    local number stream
    for ((number = job_count > 3 ? job_count - 2 : 1; number <= job_count; number++)); do
        echo "\$ $(head -c 500 "$SANDBOX/jobs/$number.command")"
        for stream in out err; do
            tail -c 3000 "$SANDBOX/jobs/$number.$stream" | tail -n 20 | cat -v | awk -v s=$stream '{ print s "| " $0 }'
        done
    done
}
