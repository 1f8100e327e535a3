# A real Slurm that signals only its tasks, and kills what a batch script leaves, as it does with cgroups.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness

@test "ranks keep the time that scancel grants when the launcher dies with its script" {
    CLUSTER_PROCTRACK=pgid slurm_up 2
    cat >rank <<'END'
#!/bin/bash
trap 'echo warned >>log; sleep 3; head -c 20M /dev/zero; echo saved >>log; exit' TERM
echo ready >>log
while :; do sleep 0.1; done
END
    chmod +x rank
    logged() { [[ $(grep -c "$1" log) == 2 ]]; }
    local id
    : >log
    id=$(on head sbatch --parsable -N2 -o /dev/null --wrap 'tutti ./rank; echo after')
    eventually logged ready
    on head scancel "$id"
    eventually logged saved
    assert_equal "$(sort log | xargs)" 'ready ready saved saved warned warned'
    assert_clean
}
