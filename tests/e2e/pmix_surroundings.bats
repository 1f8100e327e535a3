#!/usr/bin/env bats
# PMIx programs in containers, and at sites that have set libpmix up for another launcher.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

setup_file() {
    sandbox_setup_file
    need unshare
    cluster_up 0
}

# joins LIBRARY WRAPPER...
joins() {
    local library=$1
    shift
    need "$library"
    if [[ $library == pmix* ]]; then
        launch --timeout 40 -n 2 "$@" "$(program pmix_fence "$library")"
    else
        launch --timeout 40 -n 2 "$@" "$(program mpi_hello "$library")" 2 1
    fi
    assert_passes
}

@test "ranks join whatever user and group they take themselves for" {
    joins pmix4 unshare -U
    joins pmix6 unshare -U --map-user=1234 --map-group=99 -pf
    joins ompi4 unshare -U
    joins ompi5 unshare -U
    assert_clean
}

@test "another user cannot join, even with a rank's variables and claiming to be the job's user" {
    need pmix4 setpriv
    local as_other=(setpriv --reuid 54321 --regid 54321 --clear-groups)
    "${as_other[@]}" unshare -r true || skip "other users cannot make user namespaces"
    # The other user may be unable to reach the checkout, so it gets the program as a descriptor.
    launch -n 1 bash -c 'exec "$@" unshare -r /proc/self/fd/9 9<"$0"' "$(program pmix_fence pmix4)" "${as_other[@]}"
    assert_status 1
    assert_matches "$output$stderr" 'FAIL pmix_fence.*init'
}

@test "ranks with a private temporary directory or /dev/shm join" {
    joins ompi41 unshare -m sh -c 'mount -t tmpfs none "$TMPDIR" && exec "$0" "$@"'
    assert_silent
    joins ompi41 unshare -m sh -c 'mount -t tmpfs none /dev/shm && exec "$0" "$@"'
    assert_clean
}

@test "ranks that share neither are told why Open MPI may hang, and what helps" {
    local apart=(unshare -m sh -c 'mount -t tmpfs none "$TMPDIR" && mount -t tmpfs none /dev/shm && exec "$0" "$@"')
    joins pmix4 "${apart[@]}"
    assert_says_once 'neither .*TMPDIR nor .*/dev/shm.*hang'
    joins ompi41 --mca btl self,tcp "${apart[@]}"
    assert_silent
}

SITE=(psec=munge gds=ds21 ptl=usock bfrops=v3 ptl_base_if_include=none0 ptl_base_disable_ipv4_family=1)

@test "a site's PMIx variables do not break a job" {
    export "${SITE[@]/#/PMIX_MCA_}" PMIX_SECURITY_MODE=munge PMIX_GDS_MODULE=ds21 PMIX_PTL_MODULE=usock
    joins pmix4
    joins pmix5
    joins ompi41
    joins pmix4 env PMIX_MCA_psec=none
}

@test "a site's PMIx parameter file does not break a job" {
    printf '%s\n' "${SITE[@]}" >site.conf
    export PMIX_MCA_mca_base_param_files=$PWD/site.conf
    joins pmix4
    joins pmix6
    joins ompi41
}
