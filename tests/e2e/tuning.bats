# Tuning of MPI libraries. The libraries themselves say which values they have taken.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 3
}

# Every host looks like the folder of its name, which at first has no fast hardware.
setup() {
    sandbox_setup
    local host
    for host in head n1 n2 n3; do
        mkdir -p "$host"/{dev/dri,sys/class/infiniband}
        touch "$host"/dev/{null,dri/card0}
    done
    export TUTTI_HARDWARE_ROOT=$PWD/head OMPI_MCA_mpi_show_mca_params=enviro,file,override
    unset "${!FI_@}" "${!UCX_@}"
    cat >agent <<END
#!/bin/bash
exec "$CLUSTER_DIR/agent" "\$1" "export TUTTI_HARDWARE_ROOT=$PWD/\$1; \${*:2}"
END
    chmod +x agent
    hosts=(--agent "$PWD/agent" -H)
    mkdir -p home/.openmpi site
    own_files=(env "HOME=$PWD/home" "OPAL_SYSCONFDIR=$PWD/site" OMPI_MCA_mca_base_component_show_load_errors=0)
}

# Prints what a rank's Open MPI takes for its BTLs. The arguments stand before the program.
btls() {
    launch -n 1 "${own_files[@]}" "$@" "$(program mpi_parameter ompi5)" btl
    echo "$output$stderr"
}

ucx_grace() {
    launch -n 1 env "HOME=$PWD/home" "$@" "$(prefix mpich5)/bin/ucx_info" -c
    sed -n 's/^UCX_MEM_BISTRO_GRACE_DURATION=//p' <<<"$output"
}

rules() {
    launch -n 1 "$@" sh -c 'echo "${TUTTI_TUNING_RULES-none}"'
    echo "$output"
}

@test "Open MPI leaves out fabrics that no host has, -v says why, and --no-tuning lets it look" {
    need ompi4 ompi5
    launch -v -n 2 "${hosts[@]}" n1,n2 "${own_files[@]}" "$(program mpi_hello ompi5)" 2 2
    assert_passes
    assert_says '\] btl=\^ofi ' 'tuning: .*fast hardware: none$'
    assert_says_once 'tuning: OMPI_MCA_btl=\^ofi: .*libfabric'
    export OMPI_MCA_mtl_base_verbose=10
    launch -n 2 "$(program mpi_hello ompi4)" 2 1
    assert_passes
    assert_says 'opening mtl components'
    refute_says psm tuning
    launch --no-tuning -v -n 2 "$(program mpi_hello ompi4)" 2 1
    assert_passes
    assert_says 'tuning: off'
    [[ $(ompi_info --parsable) != *mca:mtl:psm2:* ]] || assert_says 'loaded component psm2'
}

@test "exclusions join those of the file or variable that wins, and any other choice stands" {
    need ompi5
    echo 'btl = ^uct' >site/openmpi-mca-params.conf
    assert_equal "$(btls)" '^uct,ofi'
    printf '%s\n' 'btl = self' '  btl=^usnic  ' '# btl = tcp' '/*' 'btl = sm' '*/' >home/.openmpi/mca-params.conf
    assert_equal "$(btls)" '^usnic,ofi'
    assert_equal "$(btls OMPI_MCA_btl=^tcp)" '^tcp,ofi'
    assert_equal "$(btls OMPI_MCA_btl=^ofi,tcp)" '^ofi,tcp'
    assert_equal "$(btls OMPI_MCA_btl=self,ofi)" self,ofi
    assert_equal "$(btls OMPI_MCA_btl=)" ''
    assert_equal "$(btls OMPI_MCA_opal_btl=self)" self
    assert_equal "$(btls OMPI_MCA_opal_btl_ofi_mode=1)" '^usnic'
    assert_equal "$(btls OMPI_MCA_opal_common_ofi_provider_include=tcp)" '^usnic'
    echo '--mca btl self,tcp' >other.conf
    assert_equal "$(btls "OMPI_MCA_mca_base_param_files=$PWD/other.conf")" self,tcp
    assert_equal "$(btls "OMPI_MCA_mca_base_envar_file_prefix=$PWD/other.conf")" self,tcp
    assert_equal "$(btls bash -c 'OMPI_MCA_mca_base_param_files=/dev/stdin "$@" < <(cat other.conf)' -)" self,tcp
    printf 'opal_btl = self' >other.conf
    assert_equal "$(btls "OMPI_MCA_mca_base_param_files=$PWD/other.conf")" self
    echo 'btl_ofi_mode = 1' >home/.openmpi/mca-params.conf
    assert_equal "$(btls)" '^uct'
    rm home/.openmpi/mca-params.conf
    echo 'btl = ^sm' >site/openmpi-mca-params-override.conf
    rm site/openmpi-mca-params.conf
    assert_equal "$(btls)" '^sm'
}

@test "mpi4py is tuned behind a wrapper, and what the wrapper and the script set wins" {
    /usr/bin/python3 -c 'import mpi4py' 2>/dev/null || skip "mpi4py is absent (package python3-mpi4py)"
    echo 'mtl = ^ofi,portals4' >site/openmpi-mca-params.conf
    cat >wrapper <<END
#!/bin/bash
export OPAL_SYSCONFDIR=$PWD/site
exec /usr/bin/python3 -c 'import os
os.environ.setdefault("OMPI_MCA_btl", "self,vader")
from mpi4py import MPI
print(MPI.COMM_WORLD.allreduce(1))'
END
    chmod +x wrapper
    launch -v -n 2 -x OMPI_MCA_mtl_base_verbose=10 ./wrapper
    assert_lines 2 2
    refute_says 'loaded component (psm|ofi)'
    assert_says 'mtl=\^ofi,portals4,psm,psm2:' 'btl is left alone' '\] btl=self,vader '
}

@test "only the libraries see tutti's values, and a getenv() that is loaded after tutti's is still asked" {
    need ompi5 python3
    cat >site.c <<'END'
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
char *getenv(const char *name) { return strcmp(name, "OMPI_MCA_btl") ? secure_getenv(name) : "self,tcp"; }
END
    gcc -shared -fPIC -o site.so site.c
    assert_equal "$(btls sh -c 'LD_PRELOAD=$LD_PRELOAD:$PWD/site.so exec "$@"' -)" self,tcp
    launch -n 1 env TUTTI_TUNING_RULES=hwloc,yield,psm python3 -c 'import ctypes
for name in b"HWLOC_PLUGINS_BLACKLIST", b"MPIR_CVAR_CH4_PROGRESS_THROTTLE", b"OMPI_MCA_mtl":
    print(ctypes.CDLL(None).getenv(name))'
    assert_lines 0 0 0
}

@test "ranks that go without tuning form one job with those that have it" {
    need ompi4
    hello=$(program mpi_hello ompi4)
    launch -v "${hosts[@]}" n1,n2 -n 1 "$hello" 2 2 : -n 1 env -u LD_PRELOAD "$hello" 2 2
    assert_passes
    assert_says 'tuning: OMPI_MCA_mtl=.*psm2'
}

@test "libfabric leaves out verbs, unless its provider is chosen in a variable or in its own file" {
    need ompi5 python3 perl
    lib=$(prefix ompi5)/lib
    library=$lib/libfabric.so.1
    providers() {
        launch -n 1 env FI_LOG_LEVEL=info "$@" python3 -c "from ctypes import *
CDLL('$library').fi_getparams(byref(c_void_p()), byref(c_int()))"
        sed -n 's/.*read string var provider=//p' <<<"$stderr" | sort -u
    }
    assert_equal "$(providers)" ^verbs
    assert_equal "$(providers FI_PROVIDER=^shm)" ^shm,verbs
    assert_equal "$(providers FI_PROVIDER=tcp)" tcp
    # A copy of the library stands for one that was built with another SYSCONFDIR.
    perl -0777 -pe 's{[^\0]*/libfabric\.conf\0}{pack "a" . length $&, "site/libfabric.conf"}e' "$library" >libfabric.so.1
    echo FI_PROVIDER=udp >site/libfabric.conf
    assert_equal "$(library=$PWD/libfabric.so.1 providers "LD_LIBRARY_PATH=$lib")" udp
}

@test "UCX does not wait for threads that there are not, unless a variable or any of its files has a say" {
    need mpich5
    untuned=$(ucx_grace TUTTI_TUNING_RULES=)
    [[ -n $untuned ]] || skip "this UCX does not wait"
    assert_equal "$(ucx_grace)" 0.00us
    assert_equal "$(ucx_grace UCX_MEM_BISTRO_GRACE_DURATION=1ms)" 1000.00us
    echo 'UCX_MEM_BISTRO_GRACE_DURATION = 2ms' >site/ucx.conf
    assert_equal "$(ucx_grace "UCX_CONFIG_DIR=$PWD/site")" 2000.00us
    mv site/ucx.conf home
    assert_equal "$(ucx_grace)" 2000.00us
    rm home/ucx.conf
    echo 'UCX_MEM_MMAP_HOOK_MODE=bistro' >ucx.conf
    assert_equal "$(ucx_grace)" "$untuned"
}

@test "UCX keeps a wait for a thread that sleeps, and all of it for one that runs" {
    need mpich5 python3
    load_beside() {
        launch -v -n 1 python3 -c "import ctypes, hashlib, os, threading, time
thread = threading.Thread(target=lambda: $1, daemon=True)
thread.start()
clock = time.pthread_getcpuclockid(thread.ident)
while not ($2):
    time.sleep(0.01)
ctypes.CDLL('$(prefix mpich5)/lib/libucs.so.0')
os._exit(0)"
        assert_status 0
    }
    load_beside 'os.read(os.pipe()[0], 1)' "') S' in open(f'/proc/self/task/{thread.native_id}/stat').read()"
    assert_says 'GRACE_DURATION=5ms'
    load_beside "hashlib.pbkdf2_hmac('sha1', b'', b'', 1 << 30)" 'time.clock_gettime(clock) > 0.02'
    assert_says 'GRACE_DURATION is left alone: another thread'
}

@test "MPICH gives way only where ranks outnumber processors, and not against the user's or the site's word" {
    need mpich5 perl
    hello=(env MPIR_CVAR_DEBUG_CVARS=1 "$(program mpi_hello mpich5)")
    one_processor=(taskset -c "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" tutti --oversubscribe)
    capture "${one_processor[@]}" -n 2 "${hello[@]}" 2 1
    assert_prints PASS 'THROTTLE = 1' 'NO_PROGRESS_COUNT = 1'
    capture "${one_processor[@]}" -n 1 "${hello[@]}" 1 1
    assert_prints PASS
    refute_prints THROTTLE
    capture "${one_processor[@]}" -n 2 -x MPICH_CH4_PROGRESS_THROTTLE=0 "${hello[@]}" 2 1
    assert_prints PASS 'THROTTLE = 0'
    refute_prints 'THROTTLE.* = 1'
    # A copy of the library stands for one on a host that has /etc/mpich.conf.
    lib=$(prefix mpich5)/lib
    perl -0777 -pe 's{/etc/mpich\.conf}{site/mpich.conf}' "$lib/libmpi.so.12" >libmpi.so.12
    echo MPIR_CVAR_CH4_PROGRESS_THROTTLE=0 >site/mpich.conf
    capture "${one_processor[@]}" -n 2 -x "LD_PRELOAD=$PWD/libmpi.so.12" -x "LD_LIBRARY_PATH=$lib" "${hello[@]}" 2 1
    assert_prints PASS 'THROTTLE = 0'
    refute_prints 'THROTTLE.* = 1'
}

@test "each kind of hardware keeps out the rules that concern it, and a host that cannot tell keeps out all" {
    assert_equal "$(rules)" psm,ofi,verbs,ucx,hwloc
    while read -r sign wanted; do
        cp -r head described
        mkdir -p "described/$sign"
        assert_equal "$sign $(TUTTI_HARDWARE_ROOT=$PWD/described rules </dev/null)" "$sign $wanted"
        rm -r described
    done <<END
sys/class/infiniband/efa_0 hwloc
dev/infiniband/uverbs0 hwloc
dev/hfi1_0 hwloc
dev/cxi0 hwloc
dev/nvidiactl psm,ofi,verbs
proc/driver/nvidia psm,ofi,verbs
dev/kfd psm,ofi,verbs
dev/dri/renderD128 psm,ofi,verbs
dev/xpmem psm,ofi,verbs,hwloc
dev/knem psm,ofi,verbs,hwloc
END
    assert_equal "$(HWLOC_SYNTHETIC='core:2 pu:1' rules)" none
    rm -r head/sys/class/*
    assert_equal "$(rules)" none
}

@test "one host's hardware counts for the whole job: as a spare, in a pool, and for spawned ranks" {
    need ompi4
    touch n3/dev/knem
    assert_equal "$(rules "${hosts[@]}" n1,n2)" psm,ofi,verbs,ucx,hwloc
    assert_equal "$(rules "${hosts[@]}" n1,n3 --spares 1 --restarts 1)" psm,ofi,verbs,hwloc
    launch pool start p "${hosts[@]}" n1,n3
    assert_equal "$(rules --pool p)" psm,ofi,verbs,hwloc
    assert_equal "$(rules --pool p --no-tuning)" none
    launch pool stop p
    launch -n 1 "${hosts[@]}" n1:2,n3:1 "$(program mpi_spawn_script ompi4)" 1 'echo "child $TUTTI_TUNING_RULES"'
    assert_prints '^child psm,ofi,verbs,hwloc' '^spawned 1'
}

@test "one host's hardware counts from the bottom of the tree, and when it joins" {
    touch n3/dev/hfi1_0
    assert_equal "$(rules "${hosts[@]}" n1,n2,n3 --fanout 1)" hwloc
    export TUTTI_KEY=7c1e94b0d35a48f2b6e08d7a19c4f35e
    join=(--join n1:29400 --nnodes 2 --ppn 1 printenv TUTTI_TUNING_RULES)
    ON=n3 TUTTI_HARDWARE_ROOT=$PWD/n3 start "${join[@]}"
    ON=n1 TUTTI_HARDWARE_ROOT=$PWD/n1 launch "${join[@]}"
    assert_output hwloc
    finish
    assert_output hwloc
}

@test "a tutti in a rank decides for itself, and scripts see none of the libraries' variables" {
    touch n1/dev/hfi1_0
    launch -n 1 sh -c 'env | grep -E "^(OMPI_MCA_[bm]tl=|UCX_|HWLOC_PLUGINS)"
        TUTTI_HARDWARE_ROOT=$PWD/n1 tutti -n 1 printenv TUTTI_TUNING_RULES
        tutti --no-tuning -n 1 sh -c "echo \${TUTTI_TUNING_RULES-none}"'
    assert_lines hwloc none
}

@test "doctor shows each host's hardware, and each rule with its reason or with what keeps it out" {
    touch n2/dev/kfd
    launch doctor "${hosts[@]}" n1,n2
    assert_status 0
    assert_prints '^n1 .* none$' '^n2 .* GPU$' 'OMPI_MCA_btl=\^ofi: .*libfabric' 'UCX_.* is left alone.*: GPU$'
    launch doctor --no-tuning
    assert_prints 'Tuning is off'
    TUTTI_CRASH_HOOK=0 launch doctor
    assert_prints 'Tuning is off.*TUTTI_CRASH_HOOK'
}
