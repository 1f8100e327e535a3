# Which of the files among the preloaded ones are results, and so outlive the job.
load harness

# Changes a byte through a mapping that has been read first. On tmpfs that leaves every time as it is.
export SCRIBBLE='import mmap
file = open("mapped", "r+b")
data = mmap.mmap(file.fileno(), 0)
data[0] = data[0] + 1'

CHANGES='cd "$TUTTI_PRELOAD_DIR" && mv renamed best && mv folder moved && ln linked "$TMPDIR/link" &&
    ln -s pointed pointer && ln -s tables shortcut && python3 -c "$SCRIBBLE" && chmod +x script &&
    touch -r edited time && printf 2 1<>edited && touch -r time edited && rm time && cat read >/dev/null'

make_inputs() {
    mkdir folder tables
    inputs=renamed,folder/file,linked,pointed,tables/file,mapped,script,edited,read
    # shellcheck disable=SC2086
    echo 1 | tee ${inputs//,/ } >/dev/null
}

only_results_are_left() {
    [[ $(cd "$TMPDIR"/tutti-files.* && find . ! -type d -printf '%P\n' | sort | xargs) == \
        "best edited linked mapped moved/file pointed pointer script shortcut tables/file" ]]
}

assert_results_are_kept() {
    eventually only_results_are_left
    assert_equal "$(cat "$TMPDIR"/tutti-files.*/mapped)" 2
    rm -r "$TMPDIR"/tutti-files.* "$TMPDIR/link"
}

# Runs a test with its TMPDIR on tmpfs.
use_tmpfs() {
    [[ ${TEST_OWN_SHM-} ]] || skip "needs a /dev/shm of its own"
    TMPDIR=/dev/shm
}

@test "a copy that was renamed, linked or changed is a result" {
    make_inputs
    launch -n 1 --preload-files "$inputs" sh -c "$CHANGES"
    assert_status 0
    assert_says_once 'is kept on'
    assert_results_are_kept
    assert_clean
}

@test "on tmpfs, a change through mmap alone is noticed and named" {
    use_tmpfs
    echo 1 | tee mapped >other
    launch -n 1 --preload-files mapped,other sh -c 'cd "$TUTTI_PRELOAD_DIR" && python3 -c "$SCRIBBLE"'
    assert_status 0
    assert_says_once '\(mapped\) is kept on'
    assert_equal "$(cd "$TMPDIR"/tutti-files.* && grep -r '' .)" ./mapped:2
    rm -r "$TMPDIR"/tutti-files.*
    assert_clean
}

@test "the node spares changed copies" {
    use_tmpfs
    make_inputs
    launch -n 1 --preload-files "$inputs" sh -c "$CHANGES"' && kill -KILL $PPID; sleep 60'
    assert_status 125
    assert_results_are_kept
    assert_clean
}

@test "a later launch's sweep spares changed copies" {
    make_inputs
    start -n 1 --preload-files "$inputs" sh -c "$CHANGES"' && echo "ready $$" && exec sleep 60'
    await_ready 1
    kill_tutti_at_once "${ready[0]}"
    eventually gone "${ready[0]}"
    launch -n 1 true
    assert_results_are_kept
    assert_clean
}

@test "a failed preload leaves no directory" {
    echo 1 >small
    head -c 3M /dev/zero >large
    capture bash -c 'ulimit -f 1024; exec tutti -n 1 --preload-files small,large true'
    assert_status 125
    assert_says "cannot preload 'large'"
    refute_says 'is kept on'
    assert_clean
}

@test "many files, and files that end at or beside the end of a piece or a run, arrive whole" {
    mkdir -p tree/empty
    for name in {1..600}; do echo "$name" >"tree/$name"; done
    for size in 0 262143 262144 262145 2097152 5000000; do head -c "$size" /dev/urandom >"tree/size$size"; done
    launch -n 1 --preload-files tree sh -c 'diff -r "$0/tree" "$TUTTI_PRELOAD_DIR/tree"' "$PWD"
    assert_status 0
    assert_clean
}

@test "a file that cannot be stored fails the job, though those after it can" {
    echo 1 >small
    head -c 1100K /dev/zero >large
    capture bash -c 'ulimit -f 1024; exec tutti -n 1 --preload-files large,small true'
    assert_status 125
    assert_says_once "cannot preload 'large'"
    assert_clean
}

@test "a file that gives its bytes a few at a time arrives whole" {
    launch -n 1 --preload-files "/proc/$PPID/smaps" sh -c 'wc -c <"$TUTTI_PRELOAD_DIR/smaps"'
    assert_status 0
    ((output > $(getconf PAGESIZE))) || fail "only the first read has come: $output bytes"
}
