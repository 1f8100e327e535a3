# Test hosts: see tests/cluster.

# The cluster's own processes do not carry the test's mark, or they would count as leftovers.
cluster() { env -u TEST_MARK "$ROOT/tests/cluster" "$@" 3>&- 4>&-; }

need_cluster() {
    need root ip ssh sshd
    unshare --net --uts --mount --ipc true 2>/dev/null || skip "needs the privilege to make namespaces"
}

# cluster_up N: starts head and n1..nN for this test or, from setup_file, for all tests of the file.
cluster_up() {
    need_cluster
    export CLUSTER_DIR=${SANDBOX:-$FILE_SANDBOX}/cluster
    cluster up "$1"
}

# slurm_up N: the same, with Slurm on it.
slurm_up() {
    local other=${2-${TUTTI_TEST_SLURM-}}
    need slurmctld slurmd munged ${other:+"$other"}
    cluster_up "$1"
    cluster slurm ${other:+"$(prefix "$other")"}
}

# on HOST COMMAND...
on() { "$ROOT/tests/cluster" exec "$@" 3>&- 4>&-; }

# cluster_down FOLDER: ends the cluster that was started for that sandbox, if any.
cluster_down() { CLUSTER_DIR=$1/cluster cluster down; }
