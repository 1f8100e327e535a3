#include <stddef.h>

#include "cli/exports.h"
#include "cli/labels.h"
#include "cli/option_calls.h"
#include "cli/parameters.h"
#include "plan/limits.h"

#define RUN USE_OF(VERB_RUN)
#define BATCH USE_OF(VERB_BATCH)
#define START USE_OF(VERB_POOL_START)
#define STOP USE_OF(VERB_POOL_STOP)
#define ONE_JOB (RUN | USE_OF(VERB_MAP) | USE_OF(VERB_DOCTOR))
#define PROGRAMS (ONE_JOB | USE_LINE)
#define JOBS (PROGRAMS | BATCH)
#define DAEMONS (ONE_JOB | BATCH | START)
#define LAUNCHES (JOBS | START)
#define HOSTS (LAUNCHES | USE_OF(VERB_POOL_ADD) | USE_OF(VERB_POOL_DRAIN))
#define ANY (USE_LINE - 1)
#define WITH_JSON (USE_OF(VERB_MAP) | USE_OF(VERB_PS) | USE_OF(VERB_WAIT) | USE_OF(VERB_POOL_STATUS))

#define TYPE_REQUEST struct request
#define TYPE_COMMAND struct command
#define TYPE_JOB JobSpec
#define TYPE_PLACEMENT Placement
#define TYPE_POOL PoolSpec
#define TYPE_SEGMENT struct segment
#define TYPE_APP App
#define FIELD(kind, in, field) .effect = (kind), .holder = IN_##in, .offset = offsetof(TYPE_##in, field)

#define FLAG(in, field) FIELD(EFFECT_FLAG, in, field), .size = sizeof(((TYPE_##in *)0)->field)
#define NUMBER(in, field, from, to) FIELD(EFFECT_NUMBER, in, field), .least = (from), .most = (to)
#define SECONDS(in, field, from_ms) FIELD(EFFECT_SECONDS, in, field), .least = (from_ms)
#define TEXT(in, field) FIELD(EFFECT_TEXT, in, field)
#define LIST(in, field) FIELD(EFFECT_LIST, in, field)
#define CALL(function) .effect = EFFECT_CALL, .call = (function)
#define CALL_EACH(function) CALL(function), .repeats = true
#define MEANS(option, value) .effect = EFFECT_MEANS, .means = (option), .pattern = (value)
#define NO_EFFECT .effect = EFFECT_NONE
#define REFUSED .effect = EFFECT_REFUSED
#define MEANS_IN(where, option, value) MEANS(option, value), .dialects = (where)
#define OPTION(spellings, words, where, what, text)                                      \
    {                                                                                    \
        .names = (spellings), .operands = (words), .uses = (where), what, .help = (text) \
    }

const struct option options[] = {
    {.help = "Where ranks run"},
    OPTION("n|np|c", "N", PROGRAMS, CALL_EACH(set_count), "Run N ranks; by default, one for each slot"),
    OPTION("H|host|hosts|hostlist", "HOSTS", HOSTS, LIST(SEGMENT, host_lists),
           "Use these hosts, as in a,b:4,n[01-64]:8"),
    OPTION("hostfile|f|machinefile|machine|machines|machinelist", "FILE", HOSTS, LIST(SEGMENT, host_files),
           "Use the hosts in FILE"),
    OPTION("ppn|perhost|grr", "N", JOBS, NUMBER(PLACEMENT, per_host, 1, MAX_RANKS_PER_HOST),
           "Run N ranks on each host"),
    OPTION("map-by|mapby", "POLICY", JOBS, CALL(set_map_by),
           "Deal ranks by slot, node, socket, numa, core or ppr:N:PART, with :PE=CORES"),
    OPTION("rank-by|rankby", "POLICY", JOBS, CALL(set_rank_by),
           "Number ranks by slot, node, fill, span or a part"),
    OPTION("bind-to|binding", "PART", JOBS, CALL(set_bind_to),
           "Bind to none, hwthread, core[:N], l3cache, numa or socket; by default, to an even share"),
    OPTION("cpus-per-rank|cpus-per-proc", "N", JOBS, NUMBER(PLACEMENT, cpus_per_rank, 1, MAX_CPU_NUMBER),
           "Give each rank N adjacent cores"),
    OPTION("use-hwthread-cpus", "", JOBS, FLAG(PLACEMENT, hardware_threads),
           "Count hardware threads instead of cores"),
    OPTION("cpu-list|cpu-set", "LIST", JOBS, CALL(set_cpu_list),
           "Use only these cores of each host, as in 0-3,8"),
    OPTION("membind", "POLICY", JOBS, CALL(set_membind),
           "Place memory by firsttouch, bind[:NODES] or interleave[:NODES]"),
    OPTION("gpus-per-rank|gpus-per-proc", "N", JOBS, CALL(set_gpus),
           "Give each rank N GPUs of its own, and the cores nearest to them"),
    OPTION("rankfile|rf", "FILE", PROGRAMS, CALL(set_rank_file), "Take each rank's host and cores from FILE"),
    OPTION("oversubscribe", "", LAUNCHES, FLAG(PLACEMENT, oversubscribe),
           "Allow more ranks than an allocation has slots, or PE=N has cores"),
    OPTION("nooversubscribe|no-oversubscribe", "", JOBS, FLAG(PLACEMENT, no_oversubscribe),
           "Refuse more ranks than slots"),
    OPTION("nolocal|skip-launch-node", "", DAEMONS, FLAG(REQUEST, extras.not_local),
           "Run no rank on this host"),
    OPTION("pool", "NAME", RUN | BATCH, CALL(set_pool), "Run in a pool that is already up"),
    OPTION("report-bindings", "", JOBS, FLAG(JOB, report_bindings),
           "Say which processors each rank is bound to"),
    OPTION("display-map|display-devel-map|display-allocation|display-devel-allocation|print-rank-map", "",
           ONE_JOB, FLAG(COMMAND, show_map), "Print where ranks go before starting them"),

    {.help = "How hosts are reached"},
    OPTION("launcher|bootstrap", "KIND", DAEMONS, CALL(set_launcher),
           "Start daemons with ssh, slurm, pbs, lsf or sge; local emulates hosts on this one"),
    OPTION("agent", "COMMAND", DAEMONS, CALL(set_agent), "Call COMMAND in place of ssh"),
    OPTION("fanout", "N", DAEMONS, NUMBER(POOL, fanout, 0, MAX_HOSTS),
           "Let each host start up to N others (32); 0 starts all from here"),
    OPTION("start-timeout", "TIME", DAEMONS, SECONDS(POOL, start_timeout_ms, 1),
           "Give up on a host that is not up after TIME (60 s)"),
    OPTION("interfaces", "LIST", DAEMONS, CALL_EACH(set_interfaces),
           "Link daemons only over these interfaces or subnets"),
    OPTION("port-range", "LOW-HIGH", DAEMONS, CALL(set_port_range), "Link daemons only on these TCP ports"),
    OPTION("remote-tutti", "FILE", DAEMONS, TEXT(POOL, remote_program),
           "Run tutti by this path on other hosts"),
    OPTION("libpmix", "FILE", DAEMONS, TEXT(POOL, libpmix), "Serve PMIx with this library"),

    {.help = "What ranks get"},
    OPTION("x", "NAME[=VALUE]", JOBS, CALL_EACH(export_variable),
           "Set a variable on every host, or pass on NAME or PREFIX* from here"),
    OPTION("unset-env", "NAME", JOBS, CALL_EACH(unset_variable),
           "Remove NAME or PREFIX* from the environment"),
    OPTION("wdir|wd", "DIR", JOBS, TEXT(APP, wdir), "Start the program in DIR"),
    OPTION("path", "DIRS", PROGRAMS, TEXT(APP, path), "Look for the program in DIRS before PATH"),
    OPTION("app|configfile", "FILE", ONE_JOB, TEXT(REQUEST, app_file),
           "Read options and a program from each line of FILE"),
    OPTION("stdin", "RANK", ONE_JOB, CALL(set_stdin), "Give standard input to RANK (0), or to none"),
    OPTION("name", "NAME", JOBS, CALL(set_name), "Name the job, for ps, wait and kill"),
    OPTION("usize", "N", JOBS, CALL(set_universe_size),
           "Set MPI_UNIVERSE_SIZE; by default, the number of slots"),
    OPTION("pset", "NAME", PROGRAMS, CALL_EACH(set_psets), "Put the program's ranks in a process set"),
    OPTION("torch-env", "", JOBS, FLAG(JOB, torch_env), "Add torchrun's variables, for torch.distributed"),
    OPTION("preload-binary", "", JOBS, FLAG(JOB, preload_binary), "Copy the program to every host first"),
    OPTION("preload-files", "FILES", JOBS, CALL_EACH(set_preload_files),
           "Copy these files, between commas, to every host first"),

    {.help = "Output"},
    OPTION("tag-output|l|prepend-rank", "", JOBS, FLAG(REQUEST, tag), "Begin each line with its rank"),
    OPTION("timestamp-output", "", JOBS, FLAG(REQUEST, timestamp), "Begin each line with the time"),
    OPTION("merge-stderr-to-stdout", "", JOBS, FLAG(COMMAND, output.merge_errors),
           "Send the ranks' standard error to standard output"),
    OPTION("output-filename|output-directory", "DIR", JOBS, CALL(set_output_folder),
           "Also write DIR/1/rank.N/stdout and stderr; only those with DIR:nocopy"),
    OPTION("report", "FILE", ONE_JOB, TEXT(COMMAND, report), "Write how the job ended to FILE, as JSON"),

    {.help = "When things fail"},
    OPTION("timeout", "TIME", JOBS, SECONDS(JOB, timeout_ms, 0), "Stop the job after TIME, with status 124"),
    OPTION("grace", "TIME", JOBS, SECONDS(JOB, grace_ms, 0),
           "Wait so long between SIGTERM and SIGKILL (10 s after a failure, 60 s after a signal)"),
    OPTION("host-timeout", "TIME", DAEMONS, SECONDS(POOL, host_timeout_ms, 1),
           "Give up on a host that is silent for TIME (60 s)"),
    OPTION("keep-going", "", JOBS, FLAG(JOB, keep_going),
           "Let the other ranks finish after a non-zero exit, unless they wait for that rank"),
    OPTION("allow-no-finalize", "", JOBS, FLAG(JOB, allow_no_finalize),
           "Accept ranks that exit 0 without MPI_Finalize"),
    OPTION("recoverable|enable-recovery|continuous|disable-auto-cleanup", "", JOBS, FLAG(JOB, recoverable),
           "Go on after a rank or host is lost, and tell the survivors"),
    OPTION("with-ft", "KIND", JOBS, CALL(set_fault_tolerance),
           "With ulfm or mpi: --recoverable, and turn on Open MPI's ULFM"),
    OPTION("restarts", "N", JOBS, NUMBER(JOB, restarts, 0, 1000000),
           "Start a failed job again, up to N times"),
    OPTION("spares", "N", ONE_JOB, NUMBER(JOB, spares, 0, MAX_HOSTS),
           "Keep the last N hosts idle, to replace lost ones"),

    {.help = "Other commands"},
    OPTION("json", "", WITH_JSON, FLAG(COMMAND, json), "Print JSON (map, ps, wait, pool status)"),
    OPTION("stacks", "", USE_OF(VERB_PS), FLAG(COMMAND, stacks),
           "Take every rank's stack, and merge equal ones (ps)"),
    OPTION("next", "", USE_OF(VERB_WAIT), FLAG(COMMAND, next),
           "Pass over a job of that name that has ended (wait)"),
    OPTION("timeout", "TIME", USE_OF(VERB_WAIT), SECONDS(COMMAND, timeout, 0),
           "Give up after TIME, with status 124 (wait)"),
    OPTION("signal", "SIGNAL", USE_OF(VERB_KILL), CALL(set_signal),
           "Send SIGNAL to the ranks instead of stopping the job (kill)"),
    OPTION("log", "FILE", BATCH, TEXT(COMMAND, log),
           "Record each line's result in FILE, as JSON Lines (batch)"),
    OPTION("resume", "", BATCH, FLAG(COMMAND, resume),
           "Skip the lines that the log records as successes (batch)"),

    {.help = "General"},
    OPTION("v|verbose", "", ANY, FLAG(COMMAND, verbose), "Tell the story of the launch"),
    OPTION("q|quiet|no-ready-msg", "", ANY, FLAG(COMMAND, quiet), "Leave out warnings and progress"),
    OPTION("h|help|usage", "", ANY, CALL(ask_for_help),
           "List the options; with 'all', those of other launchers too"),
    OPTION("V|version|info", "", ANY, CALL(ask_for_version), "Print the version"),

    {.help = "Options of Open MPI and PRRTE", .foreign = true},
    OPTION("npernode", "N", JOBS, CALL_EACH(set_host_limit),
           "Same as --ppn, but more ranks than that are an error"),
    OPTION("N", "N", JOBS, MEANS_IN(~DIALECT_HYDRA, "npernode", "%"),
           "Same as --npernode; in Hydra's dialect, same as -n"),
    OPTION("pernode", "", JOBS, MEANS("npernode", "1"), "Same as --npernode 1"),
    OPTION("npersocket", "N", JOBS, MEANS("map-by", "ppr:%:socket"), "Same as --map-by ppr:N:socket"),
    OPTION("ppr", "N:PART", JOBS, MEANS("map-by", "ppr:%"), "Same as --map-by ppr:N:PART"),
    OPTION("bynode|rr", "", JOBS, MEANS("map-by", "node"), "Same as --map-by node"),
    OPTION("byslot", "", JOBS, MEANS("map-by", "slot"), "Same as --map-by slot"),
    OPTION("bysocket", "", JOBS, MEANS("map-by", "socket"), "Same as --map-by socket"),
    OPTION("bycore", "", JOBS, MEANS("map-by", "core"), "Same as --map-by core"),
    OPTION("bind-to-core", "", JOBS, MEANS("bind-to", "core"), "Same as --bind-to core"),
    OPTION("bind-to-socket", "", JOBS, MEANS("bind-to", "socket"), "Same as --bind-to socket"),
    OPTION("bind-to-none", "", JOBS, MEANS("bind-to", "none"), "Same as --bind-to none"),
    OPTION("s", "", JOBS, MEANS_IN(~DIALECT_HYDRA, "preload-binary", ""),
           "Same as --preload-binary; in Hydra's dialect, same as --stdin"),
    OPTION("default-hostfile", "FILE", DAEMONS, TEXT(REQUEST, default_hostfile),
           "Use the hosts in FILE where no others are given"),
    OPTION("default-slots", "N", DAEMONS, TEXT(REQUEST, default_slots),
           "Give N slots to hosts without a count"),
    OPTION("mca|gmca|omca|gomca", "KEY VALUE", LAUNCHES | STOP, CALL_EACH(set_mca),
           "Set an MCA parameter, of the launcher or of the ranks' library"),
    OPTION("prtemca|pmca", "KEY VALUE", LAUNCHES | STOP, CALL_EACH(set_prte_mca),
           "Set an MCA parameter of the launcher"),
    OPTION("pmixmca|gpmixmca", "KEY VALUE", LAUNCHES | STOP, CALL_EACH(set_pmix_mca),
           "Set an MCA parameter of the ranks' libpmix"),
    OPTION("tune|am", "FILE", LAUNCHES, LIST(REQUEST, tune_files),
           "Read MCA parameters and -x options from FILE"),
    OPTION("env-list", "LIST", JOBS, CALL_EACH(export_variables),
           "Same as -x for each item between semicolons"),
    OPTION("ssh-agent", "COMMAND", DAEMONS, TEXT(REQUEST, ssh_agent),
           "Same as --agent, but only where ssh would be used"),
    OPTION("ssh-args", "ARGS", DAEMONS, TEXT(REQUEST, ssh_args), "Give ARGS to ssh"),
    OPTION("srun-args", "ARGS", DAEMONS, TEXT(REQUEST, slurm_args), "Give ARGS to srun"),
    OPTION("prefix", "DIR", LAUNCHES, TEXT(REQUEST, prefix),
           "Put DIR/bin and DIR/lib first in the ranks' PATH and LD_LIBRARY_PATH"),
    OPTION("output", "LIST", JOBS, CALL_EACH(set_output),
           "Any of tag, timestamp, merge-stderr-to-stdout, dir=DIR and file=FILE"),
    OPTION("display", "LIST", ONE_JOB, CALL_EACH(set_display), "Any of map, allocation and bindings"),
    OPTION("runtime-options|rtos", "LIST", JOBS, CALL_EACH(set_runtime_options),
           "Any of recoverable, timeout=TIME, error-nonzero-status=false and donotlaunch"),
    OPTION("do-not-launch", "", ONE_JOB, CALL(set_map_only), "Same as tutti map"),
    OPTION("report-uri", "FILE", START, TEXT(COMMAND, report_uri),
           "Write the pool's URI to FILE, or with - to standard output (prte)"),
    OPTION("daemonize", "", START, CALL(set_daemonize), "Return once the pool is up (prte)"),
    OPTION("dvm-uri|dvm|hnp", "URI", RUN | STOP, CALL(set_pool_uri),
           "Use the pool that URI or file:FILE names (prun, pterm)"),
    OPTION("terminate", "", RUN, CALL(set_terminate), "Stop the pool (prun)"),
    OPTION("singleton", "NAME", DAEMONS, CALL(ask_to_hand_over),
           "Hand an Open MPI 5 singleton over to PRRTE's own prte"),

    {.help = "Options of Hydra and Intel MPI", .foreign = true},
    OPTION("genv", "NAME VALUE", JOBS, CALL_EACH(export_to_job),
           "Set a variable for all programs; NAME=VALUE works too"),
    OPTION("env", "NAME VALUE", JOBS, CALL_EACH(export_to_segment), "Set a variable for this program"),
    OPTION("genvlist", "NAMES", JOBS, CALL_EACH(keep_for_job),
           "Pass on only these variables, and those of a login"),
    OPTION("genvnone", "", JOBS, CALL(keep_for_job), "Pass on only the variables of a login"),
    OPTION("envlist", "NAMES", JOBS, CALL_EACH(keep_for_segment), "Same as --genvlist, for this program"),
    OPTION("envnone", "", JOBS, CALL(keep_for_segment), "Same as --genvnone, for this program"),
    OPTION("gwdir", "DIR", JOBS, CALL(set_job_folder), "Start all programs in DIR"),
    OPTION("s", "RANK", ONE_JOB, MEANS_IN(DIALECT_HYDRA, "stdin", "%"), "Same as --stdin"),
    OPTION("rankmap", "MAP", PROGRAMS, TEXT(REQUEST, rankmap),
           "Give each rank's host by number, as in 0,1,1 or (vector,(0,2,4))"),
    OPTION("launcher-exec|bootstrap-exec", "COMMAND", DAEMONS, TEXT(REQUEST, launcher_exec),
           "Call COMMAND in place of the launcher's usual one"),
    OPTION("launcher-args|bootstrap-exec-args|launcher-exec-args", "ARGS", DAEMONS,
           TEXT(REQUEST, launcher_args), "Give ARGS to the launcher's command"),
    OPTION("rmk", "KIND", DAEMONS, CALL(set_resource_manager),
           "With user, pass over a batch system's allocation"),
    OPTION("iface", "NAME", DAEMONS, CALL(set_hydra_interface),
           "Use this interface for the daemons' links and for MPICH's TCP"),
    OPTION("prepend-pattern", "PATTERN", JOBS, CALL(set_tag_pattern),
           "Begin each line with PATTERN: %r rank, %h host, %p host number, %g world"),
    OPTION("outfile-pattern|outfile", "PATTERN", JOBS, CALL(set_output_pattern),
           "Write standard output to the files that PATTERN names"),
    OPTION("errfile-pattern|errfile", "PATTERN", JOBS, CALL(set_error_pattern),
           "Write standard error to the files that PATTERN names"),
    OPTION("pmi_args", "PORT", RUN, CALL(set_singleton),
           "Serve an MPICH program that was started without a launcher"),

    {.help = "Options that are accepted and change nothing", .foreign = true},
    OPTION("allow-run-as-root", "", ANY | USE_LINE, NO_EFFECT, "Root needs no flag"),
    OPTION("envall|genvall|fwd-environment", "", JOBS, NO_EFFECT, "Ranks get the whole environment anyway"),
    OPTION("get-stack-traces|report-state-on-timeout", "", JOBS, NO_EFFECT,
           "A job that times out has its stacks printed anyway"),
    OPTION("show-progress", "", LAUNCHES, NO_EFFECT, "A slow start shows progress anyway"),
    OPTION("hetero-nodes|hetero-apps|hybrid-hosts", "", LAUNCHES, NO_EFFECT, "Hosts may differ anyway"),
    OPTION("disable-recovery|enable-auto-cleanup", "", JOBS, NO_EFFECT,
           "The first failure ends the job anyway"),
    OPTION("noprefix|no-app-prefix|novm|do-not-resolve|use-regexp|fwd-mpirun-port|leave-session-attached|set-"
           "sid|disable-x|disable-hostname-propagation|enable-hostname-propagation|ordered-output",
           "", LAUNCHES, NO_EFFECT, "These tune the launchers that tutti replaces"),
    OPTION("system-server|system-server-first|system-server-only", "", LAUNCHES | STOP, NO_EFFECT,
           "Pools are found by name"),
    OPTION("demux|topolib|localhost|tmpdir|wait-to-connect|num-connect-retries|keepalive", "VALUE",
           LAUNCHES | STOP, NO_EFFECT, "These tune the launchers that tutti replaces"),

    {.help = "Options that are refused", .foreign = true},
    OPTION("ompi-server|nameserver", "VALUE", LAUNCHES, REFUSED,
           "jobs in one pool find each other without a name server: see 'tutti pool start'"),
    OPTION("debug|tv|debugger|gdb|stop-on-exec|stop-in-init|stop-in-app|output-proctable", "", LAUNCHES,
           REFUSED, "'tutti ps' gives each rank's pid, and with --stacks its stack"),
    OPTION("d|debug-devel|debug-daemons|debug-daemons-file|profile", "", LAUNCHES, REFUSED, "use -v"),
    OPTION("xterm|enable-x", "", LAUNCHES, REFUSED, "run xterm as the program, with --ssh-args -X"),
    OPTION("xml|xml-file|report-events|print-all-exitcodes|report-child-jobs-separately", "", LAUNCHES,
           REFUSED, "--report FILE writes every rank's end as JSON"),
    OPTION("max-restarts", "N", LAUNCHES, REFUSED,
           "single ranks are not restarted; --restarts N restarts the whole job"),
    OPTION("launch-agent", "COMMAND", LAUNCHES, REFUSED, "use --remote-tutti or --agent"),
    OPTION("add-host|add-hostfile", "VALUE", LAUNCHES, REFUSED, "use 'tutti pool add'"),
    OPTION("report-pid", "FILE", LAUNCHES, REFUSED, "use the shell's $!"),
    OPTION("max-vm-size|order-nodes|cartofile|cf", "VALUE", LAUNCHES, REFUSED,
           "list the hosts that you want, in order, with -H"),
    OPTION("set-cwd-to-session-dir", "", LAUNCHES, REFUSED, "use --wdir"),
    OPTION("index-argv-by-rank", "", LAUNCHES, REFUSED, "ranks find their number in TUTTI_RANK"),
    OPTION("pmi-port", "", LAUNCHES, REFUSED, "ranks get PMI_FD; a wrapper must leave that descriptor open"),
    OPTION("memory-alloc-kinds|initial-errhandler|soft|arch", "VALUE", LAUNCHES, REFUSED,
           "ask the library for it from the program"),
    {0},
};
