# tutti batch.
# shellcheck disable=SC2016 # What looks expandable must stay text.

load harness

@test "every line runs once, and the failed ones are named by their number in the file" {
    cluster_up 0
    { printf '# heading\n\n' && seq -f 'echo task%g' 50 && echo "-n 2 sh -c 'exit 9'" && echo ./missing; } >tasks
    launch batch -H localhost:2 tasks
    assert_status 1
    assert_equal "$(sort -V "$out")" "$(seq -f task%g 50)"
    assert_says 'line 53: rank [01] .*status 9' 'line 54: .*missing' '2 of 52 jobs failed: lines 53-54'
    assert_clean
}

@test "lines are split as a shell would, quoted syntax stays text, and read as Windows saves them" {
    cluster_up 0
    printf '\xef\xbb\xbf%s\r\n\r\n%s' 'printf "[%s]\n" "a b" \$HOME "*" \`id\`\;' '-n 2 -x A=1 printenv A # comment' >tasks
    launch batch -H localhost:2 tasks
    assert_status 0
    assert_lines '[a b]' '[$HOME]' '[*]' '[`id`;]' 1 1
}

@test "a wrong line is found before any is run" {
    printf '%s\n' 'touch ran' 'echo "open' >tasks
    launch batch tasks
    assert_status 2
    assert_says 'tasks:2:'
    [[ ! -e ran ]]
}

@test "shell syntax is refused before anything runs" {
    touch a.dat
    for line in 'echo a > out' 'echo a>out' 'echo a 2>&1' 'cat <a.dat' 'true && false' 'false || true' 'echo a | wc' \
        'echo a; false' 'sleep 1 &' 'X=1 env' '-n 2 X="a b" env' 'echo $HOME' 'echo ${X}y' 'echo $(id)' 'echo `id`' \
        'echo ~' 'echo ~/x' 'echo *.dat' 'echo "a".d?t' 'echo {1..3}' 'true : echo a >out'; do
        printf '%s\n' 'touch ran' "$line" >tasks
        launch batch tasks
        assert_status 2
        assert_says 'tasks:2: .* is shell syntax' "sh -c '"
        [[ ! -e ran ]]
    done
    echo '-x PATH=/opt/bin:$PATH true' >tasks
    launch batch tasks
    assert_status 2
    assert_says 'PATH.* is shell syntax' 'write out the value'
}

@test "the line that is offered for shell syntax does what was meant, at any length" {
    long=$(printf 'x%.0s' {1..3000})
    echo "-x A=1 --timeout 30 B=2 sh -c 'echo \$A \$B \"it'\\''s\" $long' &> 'the out' & # comment" >tasks
    launch batch tasks
    assert_status 2
    sed -n 's/^tutti:   //p' "$err" >mended
    assert_matches "$(<mended)" "^-x A=1 --timeout 30 bash -c 'B=2 "
    launch batch mended
    assert_status 0
    assert_equal "$(<'the out')" "1 2 it's $long"
}

@test "what a shell would leave alone is not taken for its syntax" {
    touch a.dat
    cat >tasks <<'END'
-x B=1 printf '%s\n' A=1 '>' "a && b" \| '$X' "$X" 5$ '*.dat' \*.dat sizes=[1,2] http://x/?q a~ {} # > comment
END
    launch batch tasks
    assert_status 0
    assert_lines A=1 '>' 'a && b' '|' '$X' '$X' '5$' '*.dat' '*.dat' 'sizes=[1,2]' 'http://x/?q' 'a~' '{}'
}

@test "the log and the records tell a line's time in the queue from its run" {
    cluster_up 0
    seq -f '--name job%g sleep 0.2' 3 >tasks
    launch batch -H localhost:1 --log log tasks
    assert_status 0
    assert_equal "$(jq -s '.[1].started >= .[0].started + 0.2 and .[2].started >= .[1].started + 0.2' log)" true
    assert_equal "$(jq -s 'all(.submitted <= .started and .ended - .started >= 0.199)' log)" true
    launch ps job3 --json
    assert_json "$out" '.jobs[0] | [.submitted, .started]' "$(jq -c 'select(.line == 3) | [.submitted, .started]' log)"
    assert_equal "$(find "$TUTTI_STATE_DIR" -name '*.running')" ''
}

@test "--resume does not trust the run before one that left no result" {
    echo 'sh -c "echo ready $$; test -e quick || exec sleep 60"' >tasks
    echo 'echo "open' >wrong
    touch quick
    launch batch --log log tasks
    rm quick
    for options in '' --resume; do
        start batch --log log ${options:+"$options"} tasks
        await_ready 1
        kill -KILL "$job"
        finish
    done
    assert_equal "$(jq -sc 'map(.status)' log)" '[0]'
    touch quick
    launch batch --log log --resume tasks
    assert_prints ready
    launch batch --log log --resume tasks
    assert_output ''
    launch batch --log log wrong
    launch batch --log log --resume tasks
    assert_prints ready
    assert_equal "$(echo log*)" log
}

@test "a line that drops variables takes them from no other line" {
    printf '%s sh -c '\''echo %s ${A-none} ${B-none}'\''\n' '--unset-env A' unset '-genvlist A' listed '' plain >tasks
    A=a B=b launch batch tasks
    assert_status 0
    assert_lines 'listed a none' 'plain a b' 'unset none b'
}

@test "jobs never share a slot, and their lines stay whole" {
    cluster_up 0
    for _ in {1..8}; do echo "sh -c 'mkdir busy && $(program lines) 5000 40 && rmdir busy'"; done >tasks
    launch batch -H localhost:1 tasks
    assert_status 0
    sed -i 's/mkdir busy && //; s/ && rmdir busy//' tasks
    launch batch -H localhost:4 tasks
    assert_equal "$(awk 'length == 4999' "$out" | wc -l)" 320
}

@test "--resume runs again only what has not succeeded, even after the file is edited" {
    printf '%s\n' 'echo same' 'echo same' 'test -e fixed' $'echo caf\xe9' >tasks
    launch batch --log log tasks
    assert_status 1
    assert_equal "$(jq -sc 'sort_by(.line) | map([.line, .status])' log)" '[[1,0],[2,0],[3,1],[4,0]]'
    touch fixed
    sed -i '1i echo same\necho new' tasks
    launch batch --log log --resume tasks
    assert_status 0
    assert_lines same new
    launch batch --log log --resume tasks
    assert_status 0
    assert_output ''
}

@test "--resume keeps what the skipped lines wrote to output files" {
    printf '%s\n' 'echo one' 'sh -c "test -e fixed && echo two"' >tasks
    launch batch --log log --output-filename out tasks
    assert_status 1
    touch fixed
    sed -i '1i echo new' tasks
    launch batch --log log --resume --output-filename out tasks
    assert_status 0
    assert_equal "$(cat out/{1,1-*,3}/1/rank.0/stdout)" $'one\nnew\ntwo'
}

@test "--resume works after a crash that has cut the log's last entry" {
    cluster_up 0
    printf '%s\n' 'echo one' 'sh -c "echo ready; test -e again || sleep 60"' 'echo three' >tasks
    start batch -H localhost:1 --log log tasks
    await_ready 1
    eventually test -s log
    kill -KILL "$job"
    finish
    assert_clean
    printf '{"format":1,"line":3,"command":"echo thr' >>log
    touch again
    launch batch --log log --resume tasks
    assert_status 0
    assert_lines ready three
    assert_equal "$(jq -s 'map(.line) | add' log)" 6
}

@test "a run without --resume starts over, and keeps the old entries" {
    echo 'test -e good' >tasks
    touch good
    launch batch --log log tasks
    rm good
    launch batch --log log tasks
    launch batch --log log --resume tasks
    assert_status 1
    assert_equal "$(jq -sc 'map(.status)' log)" '[0,1,1]'
}

@test "a log that is some other file is refused and left as it is" {
    echo true >tasks
    launch batch --log tasks tasks
    assert_status 2
    assert_equal "$(<tasks)" true
    for data in '{"rate": 0.1}' '\0\0\0data' '\0\0\0' '\0data\n'; do
        printf '%b' "$data" | tee other >copy
        launch batch --log other tasks
        assert_status 2
        cmp other copy
    done
}

@test "an interrupt ends the batch, and what it cut short is resumed" {
    cluster_up 0
    printf '%s\n' 'sh -c "trap \"exit 0\" TERM; echo ready; test -e again || sleep 60 & wait"' 'echo second' >tasks
    start batch -H localhost:1 --log log tasks
    await_ready 1
    kill -TERM "$job"
    finish
    assert_status 143
    assert_says '2 jobs did not run to the end'
    assert_clean
    touch again
    launch batch --log log --resume tasks
    assert_lines ready second
}

@test "a closed pipe ends the batch" {
    seq -f 'seq %g 100000' 2000 >tasks
    capture bash -c 'tutti batch tasks | head -1; exit "${PIPESTATUS[0]}"'
    assert_status 141
    assert_clean
}

@test "a batch mixes MPI libraries" {
    cluster_up 0
    need ompi4 ompi5 mpich4
    for library in ompi4 mpich4 ompi5; do echo "-n 2 $(program mpi_hello $library) 2 1"; done >tasks
    launch batch -H localhost:2 tasks
    assert_status 0
    assert_equal "$(grep -c PASS "$out")" 3
}

@test "a terminal gets a progress bar, unless it cannot erase a line" {
    printf '%s\n' true 'sh -c "until test -e finish; do sleep 0.05; done"' >tasks
    terminal_open
    enter 'tutti batch --array 1 sleep 0.5'
    await_prompt
    refute_prints 'of 1 done' $'\e'
    enter 'TERM=xterm tutti batch tasks'
    await_output '\[#+\.+\] 1 of 2 done, 1 running, 0 failed, .* left'
    touch finish
    await_prompt
    assert_status 0
}

@test "an array takes lists, steps and padding, and puts each number into words as text" {
    launch batch --array 08-12:2,3,10 -x 'A=a{}' printf '%s|%s\n' 'in{}.{}' "it's \$HOME; *"
    assert_status 0
    assert_lines {in08.08,in10.10,in12.12,in03.03}"|it's \$HOME; *"
    launch batch --array 0,09 -x 'A=a{}' -- sh -c 'echo $TUTTI_TASK $A'
    assert_lines '0 a00' '9 a09'
    for wrong in '' 5-1 1-5:0 1,,2 1-5%0 a 1-3x -1 99999999999; do
        launch batch --array="$wrong" touch ran
        assert_status 2
        assert_says 'array'
    done
    [[ ! -e ran ]]
}

@test "an array's limit holds, and its tasks may have several ranks" {
    cluster_up 0
    launch batch -H localhost:4 --array 1-4%1 sh -c 'mkdir busy && sleep 0.05 && rmdir busy'
    assert_status 0
    launch batch -H localhost:4 --array 1-2 -n 2 --tag-output printenv TUTTI_SIZE
    assert_lines '['{1,2}:{0,1}'] 2'
}

@test "every option for output files keeps the tasks apart" {
    printf '%s\n' '# heading' 'printenv TUTTI_TASK' 'sh -c "echo three >&2"' >tasks
    launch batch --results 100%r tasks
    assert_equal "$(grep -r '' 100%r | sort)" $'100%r/2/stdout:2\n100%r/3/stderr:three'
    mkdir all
    for option in --output-filename=all/dir --output=file=all/file --outfile-pattern=all/out '--errfile-pattern=all/{}.err'; do
        launch batch "$option" tasks
        assert_status 0
    done
    assert_equal "$(grep -rl '' all | LC_ALL=C sort | xargs)" \
        'all/3.err all/dir/2/1/rank.0/stdout all/dir/3/1/rank.0/stderr all/file.2.1.0.out all/file.3.1.0.err all/out.2'
}

@test "lines that name one directory are kept apart, and share only a file that they spell out" {
    printf '%s\n' '--output-filename both echo '{a,b} '--output-filename own echo c' '--outfile-pattern one echo '{d,e} >tasks
    launch batch tasks
    assert_status 0
    assert_equal "$(grep -r '' both own one | LC_ALL=C sort | xargs)" \
        'both/1/1/rank.0/stdout:a both/2/1/rank.0/stdout:b one:d one:e own/1/rank.0/stdout:c'
    launch batch --array 1-3 -- --output-filename array echo {}
    assert_equal "$(cat array/{1,2,3}/1/rank.0/stdout | xargs)" '1 2 3'
}

@test "an array's number can be the number of ranks" {
    cluster_up 0
    launch batch -H localhost:3 --array 1,3 -n {} --tag-output printenv TUTTI_SIZE
    assert_lines '[1:0] 1' '[3:'{0,1,2}'] 3'
    launch batch -n {} --array 1,3 true
    assert_status 2
    assert_says '--array comes before'
    launch batch --array 1,3 -n {}x true
    assert_status 2
    assert_says "'1x' is not a whole number"
}

@test "an array that can never fit says so once and stops, unless its tasks differ in size" {
    cluster_up 0
    launch batch -H localhost:2 --array 1-1000 -n 3 -x 'A={}' echo {}
    assert_status 2
    assert_says_once '3 ranks are asked for'
    assert_says '--oversubscribe' '1000 jobs did not run'
    refute_says 'pool'
    launch batch -H localhost:2 --array 1 -n 3 --oversubscribe true
    assert_status 0
    launch batch -H localhost:2 --array 3,4,1%1 -n {} echo {}
    assert_status 1
    assert_output 1
    assert_says_once 'task 3: 3 ranks are asked for'
    assert_says '2 of 3 jobs failed: tasks 3-4'
}

@test "a huge array starts at once, and counts each number once" {
    start batch --array 9,1-4000000000,4-30:13,3999999999-4000000002%1 sh -c 'echo ready $$; exec sleep 60'
    await_ready 1
    kill "$job"
    finish
    assert_says '4000000002 jobs did not run'
}

@test "habits from GNU parallel get a hint" {
    launch batch echo {} ::: 1 2
    assert_says '--array 1-100 COMMAND'
    launch batch -j 4 tasks
    assert_status 2
    assert_says 'four at a time'
    launch batch --array {1..3} true
    assert_says 'numbers as one word'
    printf '%s\n' 'tutti --version' 'tutti --version' >tasks
    launch batch tasks
    assert_status 0
    assert_says_once 'a task runs tutti, .*leave out that word'
}

@test "a file without tasks is said to have none" {
    echo '# nothing' >tasks
    launch batch tasks
    assert_status 0
    assert_says 'has no task'
}

@test "events name their task, and each task may preload its own file" {
    echo zero >in0
    echo one >in1
    launch batch --array 0-1%1 --events events --preload-files 'in{}' sh -c 'cat "$TUTTI_PRELOAD_DIR"/in*'
    assert_status 0
    assert_output $'zero\none'
    assert_equal "$(jq -sc 'map(select(.kind == "end").task)' events)" '[0,1]'
}

@test "an array resumes by number, and its log has memory and CPU time" {
    launch batch --log log --results out --array 1-3 sh -c 'echo try; test $TUTTI_TASK != 2 -o -e fixed'
    assert_status 1
    assert_says '1 of 3 jobs failed: task 2'
    touch fixed
    launch batch --log log --resume --results out --array 2-4 sh -c 'echo try; test $TUTTI_TASK != 2 -o -e fixed'
    assert_status 0
    assert_equal "$(jq -sc '.[3:] | map(.line) | sort' log)" '[2,4]'
    assert_equal "$(jq -s 'all(.max_rss_kb > 0 and .cpu_seconds >= 0)' log)" true
    assert_equal "$(<out/2/stdout)" try
}

@test "a batch is one job for ps, wait and kill" {
    cluster_up 0
    start batch -H localhost:2 --name sweep --array 1-30 sh -c 'test {} = 1 || { echo ready $$; exec sleep 60; }'
    await_ready 2
    batch=$job
    launch ps
    assert_prints '^job .* \(sweep\): running, 1 of 30 done, 2 running, 0 failed'
    assert_equal "${#lines[@]}" 1
    launch ps --stacks sweep
    assert_prints 'running, task 2,' 'running, task 3,'
    launch gdb sweep 0
    assert_says 'is a batch'
    launch kill sweep
    assert_status 0
    launch wait --json sweep
    assert_status 143
    assert_prints 'interrupted by SIGTERM .* from tutti kill'
    select_job "$batch"
    finish
    assert_says '^tutti: interrupted by SIGTERM .* from tutti kill'
    assert_status 143
    assert_equal "${#lines[@]}" 2
    assert_clean
}

@test "a detached batch takes a long file from a pipe, and is followed by name" {
    export TUTTI_LOG_DIR=$PWD/logs
    padding=$(printf 'x%.0s' {1..100000})
    printf "sh -c 'until test -e go; do sleep 0.05; done; echo \$TUTTI_TASK; exit %s' $padding\n" 0 0 0 3 >tasks
    capture sh -c 'cat tasks | tutti batch --detach --name sweep --log log -'
    assert_status 0
    launch batch --log log --resume tasks
    assert_says 'another batch'
    touch go
    launch attach sweep
    assert_status 1
    assert_lines 1 2 3 4
    assert_says 'failed: line 4'
    assert_equal "$(jq -s length log)" 4
}

@test "ps --all lists past jobs, detached ones and batches" {
    export TUTTI_LOG_DIR=$PWD/logs
    launch -n 1 --name plain sh -c 'exit 4'
    launch -n 1 --detach --name $'caf\xe9' --log-dir $'dir\xe9' true
    launch attach $'caf\xe9'
    assert_status 0
    launch batch --name sweep --array 1-3 test {} != 2
    launch ps --all --json
    assert_json "$out" '.jobs | map([.status, .cause.kind, .tasks.failed])' '[[4,"exit",null],[0,"none",null],[1,"exit",1]]'
    launch ps --all
    assert_prints 'plain .* m?s +4 .*rank 0' 'sweep .* 1 +batch --array 1-3 .*failed: task 2'
    launch ps --all other
    assert_prints 'no job other is known'
}

@test "a name and a log directory that are not UTF-8 find a job whose head is on another host" {
    cluster_up 2
    export TUTTI_LOG_DIR=$PWD/logs
    launch -H n1,n2 --detach --name $'caf\xe9' --log-dir $'dir\xe9' sleep 60
    launch kill $'caf\xe9'
    assert_status 0
    launch wait $'caf\xe9'
    assert_status 143
}

@test "the number of tasks costs no memory" {
    without_sanitizers
    peak() {
        start batch "$@"
        await_ready 1
        peak=$(awk '/VmHWM/ { print $2 }' "/proc/$job/status")
        kill "$job"
        finish
    }
    task='echo ready $$; exec sleep 60'
    peak --array 1-1000 sh -c "$task"
    few=$peak
    peak --array 1-100000000 sh -c "$task"
    ((peak < few + 2000))
    yes "sh -c '$task' $(printf 'x%.0s' {1..2000})" | head -5000 >tasks
    peak tasks
    ((peak < few + 2000))
}
