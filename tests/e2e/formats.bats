# The files in tests/formats were written by a released tutti, and must stay readable. Never regenerate them.

load harness

setup() {
    sandbox_setup
    need jq
    formats=$ROOT/tests/formats
}

@test "wait and ps read a record of format 1" {
    id=$(jq -r .job "$formats/record-1.json")
    mkdir -p "$TUTTI_STATE_DIR/tutti-$EUID"
    chmod 700 "$TUTTI_STATE_DIR/tutti-$EUID"
    cp "$formats/record-1.json" "$TUTTI_STATE_DIR/tutti-$EUID/$(jq '.ended * 1000 | round' "$formats/record-1.json")-$id.json"
    for name in solver "$id"; do
        launch wait "$name" --json
        assert_status 3
        assert_json "$out" . "$(jq -c . "$formats/record-1.json")"
        launch ps "$name"
        assert_prints "job $id \(solver\) ended with status 3: rank 1 on login1"
    done
}

@test "--resume reads a batch log of format 1, and adds entries with all of its fields" {
    cp "$formats/batch-log-1.jsonl" log
    touch fixed
    launch batch --log log --resume "$formats/batch-log-1.txt"
    assert_status 0
    assert_output ''
    assert_says 'skipping 3 lines'
    assert_equal "$(jq -sc '[length, .[4].line, .[4].status, (.[3] | keys) - (.[4] | keys)]' log)" '[5,5,0,[]]'
}

@test "a report of format 1 is replaced by one that has all of its fields, with their types" {
    fields() { jq -r 'paths as $path | "\($path | map(strings) | join(".")) \(getpath($path) | type)"' "$1" | sort -u; }
    cp "$formats/report-1.json" report.json
    # shellcheck disable=SC2016 # The ranks' shells expand it.
    launch -n 2 --name solver --report report.json sh -c '[ $TUTTI_RANK = 0 ] && exec sleep 60; echo bad mesh >&2; exit 3'
    assert_status 3
    assert_json report.json '[.format, .size]' '[1,2]'
    refute_matches "$(<report.json)" "$(jq -r .job "$formats/report-1.json")"
    assert_equal "$(comm -23 <(fields "$formats/report-1.json") <(fields report.json))" ''
}
