# Runs the commands of docs/guide.md, section by section, and compares what they print with what it shows.
# shellcheck disable=SC2016 # The guide's prompt is a dollar sign.

load harness

GUIDE=$ROOT/docs/guide.md
PROMPT='^(n[0-9])?\$ (.*)'

setup_file() {
    sandbox_setup_file
    need ompi4
    slurm_up 3
    mkdir "$FILE_SANDBOX/bin"
    ln -s "$(command -v mpicc.openmpi)" "$FILE_SANDBOX/bin/mpicc"
    export PATH=$FILE_SANDBOX/bin:$PATH
    (cd "$ROOT" && mpicc -g examples/solver.c -o "$FILE_SANDBOX/solver")
}

setup() {
    sandbox_setup
    cp -r "$ROOT/examples" "$FILE_SANDBOX/solver" .
}

# Prints the commands under a heading, each followed by what the guide shows of its output.
transcript() {
    awk -v heading="## $1" '/^## / { here = $0 == heading } /^    (n[0-9])?\$ / { shown = 1 } !/^    / { shown = 0 }
        here && shown { print substr($0, 5) }' "$GUIDE"
}

# Takes out ids, pids, addresses, times and measurements, and the order of lines, in which ranks race.
steady() {
    sed -E 's/\b[0-9a-f]{8}\b/ID/g; s/(pid |==)[0-9]+/\1PID/g; s/0x[0-9a-fA-F]+/ADDRESS/g
        s/[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}(:[0-9]{2}){1,2}/WHEN/g; s/\b[0-9.]+( (ms|s|[KMG]iB)\b|%)/AMOUNT/g
        s/ +/ /g; s/^ //; /^$/d' | sort
}

# prints COMMAND SHOWN: it prints the lines shown, and no others unless one of them is "...".
prints() {
    local differences
    capture bash -c "exec 2>&1; $1"
    differences=$(diff <(grep -vxE ' *\.\.\.' <<<"$2" | steady) \
        <(steady <<<"${output//$TUTTI_LOG_DIR//home/me/.local/state/tutti}") | grep '^[<>]') || return 0
    grep -qxE ' *\.\.\.' <<<"$2" && ! grep -q '^<' <<<"$differences"
}

# try LINE SHOWN: a command that only looks is repeated, since a reader types more slowly than a job starts.
try() {
    [[ $1 =~ $PROMPT ]]
    # shellcheck disable=SC2034 # The harness reads ON.
    local ON=${BASH_REMATCH[1]:-head} command=${BASH_REMATCH[2]//\/usr\/local\/lib\/tutti/${TUTTI%/*}}
    case $command in
    export\ *) eval "$command" ;;
    *\ \&) background bash -c "${command% &}" ;;
    tutti\ ps* | tutti\ logs* | tutti\ gdb*) within 20 prints "$command" "$2" ;;
    *) prints "$command" "$2" ;;
    esac || fail "$1" "The guide shows:" "$2" "It printed:" "$output"
}

# Follows the section that the test is named after.
follow() {
    local line command='' shown='' text
    mapfile -t text < <(transcript "$BATS_TEST_DESCRIPTION")
    ((${#text[@]})) || fail "the guide has no commands under this heading"
    for line in "${text[@]}" '$ '; do
        if [[ $line =~ $PROMPT ]]; then
            [[ -z $command ]] || try "$command" "$shown"
            command=$line shown=''
        else
            shown+=$line$'\n'
        fi
    done
}

@test "every section of the guide has a test" {
    assert_equal "$(sed -n 's/^@test "\(.*\)" {.* follow; }$/\1/p' "$BATS_TEST_FILENAME")" "$(sed -n 's/^## //p' "$GUIDE")"
}

@test "The first job" { follow; }
@test "Many hosts" { follow; }
@test "A Slurm script that checkpoints" { follow; }
@test "Leaving a job and coming back" { follow; }
@test "Outliving a failure" { follow; }
@test "A crash" { follow; }
@test "A hang" { follow; }
@test "A slow rank" { follow; }
@test "gdb" { need gdb && follow; }
@test "valgrind" { need valgrind && follow; }
@test "Containers" { follow; }
@test "PyTorch" { need torch && PATH=$(prefix torch)/bin:$PATH && follow; }
@test "Kubernetes" { need openssl && follow; }
@test "A sweep" { follow; }
@test "Coupled codes" { follow; }
@test "Coming from mpirun, Hydra or torchrun" { follow; }
