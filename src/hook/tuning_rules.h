/* The settings that spare MPI libraries the search for hardware that no host has; see
 * docs/internals/tuning.md. The supervisor chooses among these rules, and tuning_hook.c applies them inside
 * the rank.
 *
 * Some ranks of a job may go without: their wrapper drops the library, or their host has other parameter
 * files. So no rule may change anything that ranks must agree on, such as Open MPI's PML. That is why the MTL
 * "ofi" stays, which some providers can serve over plain Ethernet. */
#pragma once

/* Holds the names of the chosen rules, with commas between them, and TUNING_VERBOSE under -v. */
#define TUNING_VARIABLE "TUTTI_TUNING_RULES"
#define TUNING_VERBOSE "verbose"

/* What a host may have, as bits. */
enum hardware {
    HARDWARE_RDMA = 1 << 0, /* InfiniBand, RoCE, iWARP, EFA */
    HARDWARE_OMNI_PATH = 1 << 1,
    HARDWARE_SLINGSHOT = 1 << 2,
    HARDWARE_OTHER_FABRIC = 1 << 3,
    HARDWARE_GPU = 1 << 4,
    HARDWARE_XPMEM = 1 << 5,
    HARDWARE_KNEM = 1 << 6,
    HARDWARE_UNKNOWN = 1 << 7,

    ANY_FABRIC =
        HARDWARE_RDMA | HARDWARE_OMNI_PATH | HARDWARE_SLINGSHOT | HARDWARE_OTHER_FABRIC | HARDWARE_UNKNOWN,
    ANY_GPU = HARDWARE_GPU | HARDWARE_UNKNOWN,
    ANY_HARDWARE = ANY_FABRIC | ANY_GPU | HARDWARE_XPMEM | HARDWARE_KNEM,
};

/* Whose question a rule answers, and so which parameter files count. */
enum tuning_kind {
    TUNING_HWLOC,
    TUNING_MPICH,     /* only on a host with more ranks than processors */
    TUNING_OPEN_MPI,  /* the value is components to exclude, which join any that are excluded already */
    TUNING_LIBFABRIC, /* the same, of providers */
    TUNING_UCX,       /* the value is a wait, which is longer if the process has other threads */
};

struct tuning_rule {
    const char *name;
    enum tuning_kind kind;
    unsigned concerns; /* it is left out if any host has one of these */
    const char *variable, *value;
    const char *reason;
    /* Patterns of other settings by which a user or a site has taken the matter in hand, and keeps it out. */
    const char *yields_to[4];
};

// clang-format off
static const struct tuning_rule tuning_rules[] = {
    {"psm", TUNING_OPEN_MPI, ANY_FABRIC, "OMPI_MCA_mtl", "^psm,psm2",
     "the PSM libraries take 0.2 s to load, and no host has their fabric",
     {"PSM_*", "PSM2_*", "OMPI_MCA_mtl_psm*"}},
    {"ofi", TUNING_OPEN_MPI, ANY_FABRIC, "OMPI_MCA_btl", "^ofi",
     "Open MPI sleeps for 1 s when libfabric finds no fabric, and no host has one",
     {"PSM3_*", "OMPI_MCA_btl_ofi_*", "OMPI_MCA_*_ofi_provider_*", "OMPI_MCA_osc_rdma_btls"}},
    {"verbs", TUNING_LIBFABRIC, ANY_FABRIC, "FI_PROVIDER", "^verbs",
     "libfabric reads all of /proc/kallsyms for the sake of RDMA devices, and no host has one",
     {"FI_VERBS_*", "FI_PROVIDER_PATH", "I_MPI_OFI_*", "I_MPI_FABRICS*"}},
    {"ucx", TUNING_UCX, ANY_HARDWARE, "UCX_MEM_BISTRO_GRACE_DURATION", "0",
     "UCX waits 0.4 s for other threads to leave the calls that it patches, and none is running",
     {"UCX_MEM_*"}},
    {"hwloc", TUNING_HWLOC, ANY_GPU, "HWLOC_PLUGINS_BLACKLIST", "hwloc_gl,hwloc_opencl",
     "hwloc loads X11 and OpenCL to look for GPUs, and no host has one",
     {"HWLOC_COMPONENTS", "HWLOC_PLUGINS_*"}},
    {"yield", TUNING_MPICH, 0, "MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1",
     "a waiting MPICH rank would keep the processor that another needs",
     {"*_CH4_PROGRESS_THROTTLE*"}},
    {"polls", TUNING_MPICH, 0, "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "1",
     "MPICH would poll 4096 times before it gives way",
     {"*_CH4_PROGRESS_THROTTLE*"}},
};
// clang-format on

#define TUNING_RULES_EACH(rule)                         \
    for (const struct tuning_rule *rule = tuning_rules; \
         rule < tuning_rules + sizeof tuning_rules / sizeof *tuning_rules; rule++)
