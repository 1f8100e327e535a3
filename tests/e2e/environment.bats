# Which variables a remote rank takes from the launcher.

load harness

@test "a user's settings reach every host, even where their names look like a host's own" {
    cluster_up 1
    for name in NVIDIA_TF32_OVERRIDE SSH_ASKPASS DBUS_FATAL_WARNINGS PMIX_DEBUG; do
        capture env "$name=0" tutti -H head:1,n1:1 printenv "$name"
        assert_status 0
        assert_lines 0 0
    done
}

@test "what describes the launcher's host stays there" {
    cluster_up 1
    capture env NVIDIA_VISIBLE_DEVICES=mine NVIDIA_DRIVER_CAPABILITIES=mine NVIDIA_REQUIRE_CUDA=mine \
        SSH_AUTH_SOCK=mine DBUS_SESSION_BUS_ADDRESS=mine tutti -H n1:1 env
    assert_prints '^TUTTI_SIZE=1$'
    refute_prints '=mine$'
}
