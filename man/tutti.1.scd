tutti(1)

# NAME

tutti - start and supervise MPI and other parallel jobs

# SYNOPSIS

*tutti* [*run*] [_options_] _program_ [_args_] [*:* [_options_] _program_ [_args_]]...++
*tutti map* [_options_] [_program_]++
*tutti doctor* [_options_] [_program_]++
*tutti ps* [_job_] [*--json*] [*--stacks*]++
*tutti attach* _job_++
*tutti logs* _job_ [*--rank* _r_] [*--follow*]++
*tutti wait* [_job_] [*--next*] [*--timeout* _time_] [*--json*]++
*tutti kill* _job_ [*--signal* _signal_]++
*tutti gdb* _job_ _rank_ [_gdb arguments_]++
*tutti pool* *start*|*stop*|*status* _name_ [_options_]++
*tutti pool* *add*|*drain* _name_ _hosts_++
*tutti batch* [_options_] _file_

# DESCRIPTION

tutti starts a program as a number of ranks, on this host or on many. It serves
PMIx, PMI-1 and PMI-2 at once, so programs built with Open MPI 4, Open MPI 5 or
MPICH run unmodified, and so do plain commands. It forwards their input and
output in whole lines, names the first cause when a job fails, exits with the
job's true status, and leaves no process or file behind.

Other hosts need only ssh access, and tutti at the same path or on their PATH.
Inside an allocation of Slurm, PBS, LSF or Grid Engine, the hosts and counts come
from the batch system.

Programs between colons form one job. *-n*, *--wdir*, *--path*, *--pset* and
*--env* are each program's own. *-H*, *--hostfile*, *-x* and *--mca* hold for the
whole job before the first program, and after a colon for that program alone.
Every other option holds for the whole job.

# COMMANDS

*run*
	Runs a job. The word may be left out, unless the program has the name of a
	command. With *--detach* it returns once the ranks have started, and the job
	outlives it. Over ssh the job also outlives this host, and with *--restarts*,
	three hosts and a shared log, any one host.

*map*
	Prints where ranks would go, and starts none. It contacts a host only if that
	host's processors decide how many ranks it gets.

*doctor*
	Starts the daemons as a job would, and prints a table of what each host says
	of its versions, limits and network. With a program, it shows which MPI and
	PMIx the program uses, and which libpmix will serve it.

*ps*
	Shows jobs, hosts and ranks, and what a stalled job waits for.

*attach*
	Shows a detached job's output from where it was last shown, and exits with the
	job's status. Interrupting it leaves the job running.

*logs*
	Prints all output of a detached job, during and after its run.

*wait*
	Waits until a job has ended, and exits with its status. _job_ is an id or a
	*--name*: the running job of that name, else one that starts within 1 s, else
	the last that ended, which it then names, else the next to start. Without
	_job_ it takes the newest running job, or else the next.

*kill*
	Stops a job as SIGTERM to its launcher would, or sends its ranks a signal.

*gdb*
	Opens gdb on a rank's program, on its host and behind wrapper scripts. _rank_
	may be _world_:_rank_ for a spawned world. Ctrl-C goes to gdb, and the status
	is gdb's. Parallel debuggers use the MPIR interface of the launcher's process,
	and PMIx tools connect by its pid.

*pool*
	Keeps daemons up, so that *run --pool* and *batch --pool* start jobs without a
	launch. Jobs wait for free slots and never share one. *add* starts daemons on
	more hosts; *drain* lets hosts finish their jobs and leave.

*batch*
	Runs one job for each line of _file_, or of standard input for *-*. A line
	holds run options and then a command, with a shell's quotes and comments.
	No shell reads it: a line with an unquoted redirection, pipe, list, expansion
	or leading assignment is refused, and the *sh -c* line to write is shown. A
	line is one rank unless it says otherwise.

*ps*, *attach*, *logs*, *wait*, *kill* and pools work from any login of the same
user, on the launching host and on any host of the job.

# OPTIONS

Long options take one dash or two, and *=* or a space before their value. Options
end at the program, or at *--*. A TIME is in seconds, or has a unit (*ms*, *s*,
*m*, *h*, *d*), or is written as 1:30:00. When an option is given twice the last
holds, with a warning.

; The rest of this section is the output of: tutti --help=manual

## Where ranks run

*-n*, *--np* N
	Run N ranks; by default, one for each slot, or 1 in a batch.

*-H*, *--host*, *--hosts*, *--hostlist*, *--hosts-group* HOSTS
	Use these hosts, as in a,b:4,n[01-64]:8.

*--hostfile*, *-f* FILE
	Use the hosts in FILE.

*--machinefile*, *--machine*, *--machines*, *--machinelist* FILE
	The same; with Intel MPI, a name there is one rank, not one for each core.

*--ppn*, *--perhost*, *--grr* N
	Run N ranks on each host.

*--map-by*, *--mapby* POLICY
	Map ranks by slot, node, socket, numa, core or ppr:N:PART, with :PE=CORES.

*--rank-by*, *--rankby* POLICY
	Number ranks by slot, node, fill, span or a part.

*--bind-to* PART
	Bind to none, hwthread, core[:N], l3cache, numa or socket; by default, to an even share.

*--cpus-per-rank*, *--cpus-per-proc* N
	Give each rank N adjacent cores.

*--use-hwthread-cpus*
	Count hardware threads instead of cores.

*--cpu-list*, *--cpu-set* LIST
	Use only these cores of each host, as in 0-3,8.

*--membind* POLICY
	Place memory by firsttouch, bind[:NODES] or interleave[:NODES].

*--gpus-per-rank*, *--gpus-per-proc*, *-g* N
	Give each rank N GPUs of its own, and the cores nearest to them.

*--rankfile*, *--rf* FILE
	Take each rank's host and cores from FILE.

*--oversubscribe*
	Allow more ranks than an allocation has slots, or PE=N has cores.

*--nooversubscribe*, *--no-oversubscribe*
	Refuse more ranks than slots.

*--nolocal*, *--skip-launch-node*
	Run no rank on this host.

*--pool* NAME
	Run in a pool that is already up.

*--connect-to* JOB
	Share names with a running job, so that the two can connect.

*--report-bindings*
	Say which processors each rank is bound to.

*--display-map*, *--display-devel-map*, *--display-allocation*, *--display-devel-allocation*, *--print-rank-map*
	Print where ranks go before starting them.

## How hosts are reached

*--launcher*, *--bootstrap* KIND
	Start daemons with ssh, slurm, pbs, lsf or sge; local emulates hosts on this one.

*--agent* COMMAND
	Call COMMAND in place of ssh.

*--launch-agent* COMMAND
	Start the daemon on other hosts behind COMMAND, which may end in orted.

*--fanout* N
	Let each host start up to N others (32); 0 starts all from here.

*--start-timeout* TIME
	Give up on a host that is not up, or on its health check, after TIME (60 s; with --join, 15 min).

*--interfaces* LIST
	Link daemons only over these interfaces or subnets.

*--port-range* LOW-HIGH
	Link daemons only on these TCP ports.

*--remote-tutti* FILE
	Run tutti by this path on other hosts.

*--libpmix* FILE
	Serve PMIx with this library.

## Hosts that join by themselves

*--join* HOST:PORT
	Make one job with the other hosts that run this command; HOST becomes its head.

*--nnodes* N|MIN:MAX
	Wait for N hosts; or for MIN, and restart whenever one comes or goes.

*--node-rank* I
	Make this host the job's host number I, from 0.

*--key-file* FILE
	Take the key from FILE, not from $TUTTI\_KEY or ~/.tutti/join-key.

*--join-id* ID
	Join the hosts that give the same ID, whose commands may then differ.

*--join-as-head*
	Be the head although HOST is no address of this host, as behind NAT.

## What ranks get

*-x* NAME[=VALUE]
	Set a variable on every host, or pass on NAME or PREFIX\* from here.

*--host-env* NAME
	Keep NAME or PREFIX\* as each host's login sets it.

*--unset-env* NAME
	Remove NAME or PREFIX\* from the environment.

*--wdir*, *--wd* DIR
	Start the program in DIR.

*--path* DIRS
	Look for the program in DIRS before PATH.

*--app*, *--configfile* FILE
	Read options and a program from each line of FILE.

*--stdin* RANKS
	Give standard input to these ranks (0), to all or to none.

*--name* NAME
	Name the job, for ps, wait and kill.

*--usize* N
	Set MPI\_UNIVERSE\_SIZE; by default, the number of slots.

*--pset* NAME
	Put the program's ranks in a process set.

*--torch-env*
	Add torchrun's variables, for torch.distributed.

*--no-tuning*
	Let MPI libraries look for hardware that no host has.

*--preload-binary*
	Copy the program to every host first.

*--preload-files* FILES
	Copy these files, between commas, to every host first.

## Output

*--tag-output*, *-l*, *--prepend-rank*
	Begin each line with its rank.

*--timestamp-output*, *--prepend-timestamp*
	Begin each line with the time.

*--line-buffer*
	Give ranks a terminal as standard output, so that they write each line at once.

*--merge-stderr-to-stdout*
	Send the ranks' standard error to standard output.

*--output-filename*, *--output-directory* DIR
	Also write DIR/1/rank.N/stdout and stderr; only those with DIR:nocopy.

*--summary*
	Say at the end where time and memory went, and which rank the others wait for.

*--report* FILE
	Write how the job ended to FILE, as JSON.

*--events* FILE
	Append a line of JSON to FILE for each event as it happens.

*--detach*
	Print the job's id once it has started, and leave it running, with a log.

*--log-dir* DIR
	Keep a detached job's log in DIR, not in ~/.local/state/tutti.

## When things fail

*--timeout* TIME
	Stop the job after TIME, with status 124.

*--stall-timeout* TIME
	Stop or restart the job when no rank writes output or touches $TUTTI\_HEARTBEAT for TIME.

*--grace* TIME
	Wait so long between SIGTERM and SIGKILL (10 s after a failure, 60 s after a signal).

*--linger* TIME
	Wait up to TIME for processes that ranks have left running and that still work (10 min).

*--host-timeout* TIME
	Give up on a host that is silent for TIME (60 s).

*--keep-going*
	Let the other ranks finish after a non-zero exit, unless they wait for that rank.

*--allow-no-finalize*
	Accept ranks that exit 0 without MPI\_Finalize.

*--recoverable*, *--enable-recovery*, *--continuous*, *--disable-auto-cleanup*
	Go on after a rank or host is lost, and tell the survivors.

*--with-ft* KIND
	With ulfm or mpi: --recoverable, and turn on Open MPI's ULFM.

*--restarts* N
	Start a failed job again, up to N times.

*--spares* N
	Keep the last N hosts idle, to replace those that are lost or keep failing.

*--health-check* CMD
	Run CMD on each host before each try; a host where it fails gets no rank.

## Other commands

*--json*
	Print JSON (map, ps, wait, pool status).

*--all*
	List past jobs too, one on a line (ps).

*--stacks*
	Take every rank's stack, and merge equal ones (ps).

*--rank* R
	Print only what rank R has written (logs).

*-f*, *--follow*
	Go on until the job has ended (logs).

*--next*
	Pass over a job of that name that has ended (wait).

*--timeout* TIME
	Give up after TIME, with status 124 (wait).

*--signal* SIGNAL
	Send SIGNAL to the ranks instead of stopping the job (kill).

*--array* LIST
	Run COMMAND for each number of 1-100 or 1,5-95:10%4, put in for {} (batch).

*--results* DIR
	Keep each task's output in DIR/TASK/stdout and stderr (batch).

*--log* FILE
	Record each line's result in FILE, as JSON Lines (batch).

*--resume*
	Skip the lines that the log records as successes (batch).

## General

*-v*, *--verbose*
	Print each step of the launch.

*-q*, *--quiet*, *--no-ready-msg*
	Leave out warnings, advice and progress.

*-h*, *--help*, *--usage*
	List the options; with 'all', those of other launchers too.

*-V*, *--version*, *--info*
	Print the version.

## Options of Open MPI and PRRTE

*--npernode* N
	Same as --ppn, but more ranks than that are an error.

*-N* N
	Same as --npernode; in Hydra's dialect, same as -n.

*-c* N
	Same as -n; beside -n, same as --cpus-per-rank, as to srun.

*--pernode*
	Same as --npernode 1.

*--npersocket* N
	Same as --map-by ppr:N:socket.

*--ppr* N:PART
	Same as --map-by ppr:N:PART.

*--bynode*, *--rr*
	Same as --map-by node.

*--byslot*
	Same as --map-by slot.

*--bysocket*
	Same as --map-by socket.

*--bycore*
	Same as --map-by core.

*--bind-to-core*
	Same as --bind-to core.

*--bind-to-socket*
	Same as --bind-to socket.

*--bind-to-none*
	Same as --bind-to none.

*-s*
	Same as --preload-binary; in Hydra's dialect, same as --stdin.

*--default-hostfile* FILE
	Use the hosts in FILE where no others are given.

*--default-slots* N
	Give N slots to hosts without a count.

*--mca*, *--gmca*, *--omca*, *--gomca* KEY VALUE
	Set an MCA parameter, of the launcher or of the ranks' library.

*--prtemca*, *--pmca* KEY VALUE
	Set an MCA parameter of the launcher.

*--pmixmca*, *--gpmixmca* KEY VALUE
	Set an MCA parameter of the ranks' libpmix.

*--tune*, *--am* FILE
	Read MCA parameters and -x options from FILE; in Hydra's dialect, Intel MPI's tuning file.

*--memory-alloc-kinds* LIST
	Ask the MPI library for these kinds of memory.

*--stream-buffering* N
	Same as --mca ompi\_stream\_buffering N.

*--display-comm*
	Same as --mca ompi\_display\_comm mpi\_init.

*--initial-errhandler* NAME
	Start Open MPI 5 with this error handler, such as mpi\_errors\_return.

*--env-list* LIST
	Same as -x for each item between semicolons.

*--set-env* NAME=VALUE
	Same as -x.

*--prepend-env* NAME[:] VALUE
	Put VALUE and the separator in brackets before a variable's value.

*--append-env* NAME[:] VALUE
	Put them after its value.

*--spawn-timeout* TIME
	Same as --start-timeout.

*--ssh-agent* COMMAND
	Same as --agent, but only where ssh would be used.

*--ssh-args* ARGS
	Give ARGS to ssh.

*--srun-args* ARGS
	Give ARGS to srun.

*--prefix* DIR
	Put DIR/bin and DIR/lib first in the ranks' PATH and LD\_LIBRARY\_PATH.

*--pmix-prefix* DIR
	Serve PMIx with the libpmix in DIR/lib.

*--app-pmix-prefix* DIR
	Have the ranks use the libpmix in DIR/lib.

*--tmpdir* DIR
	Keep the daemons' temporary files in DIR.

*--exec-agent* COMMAND
	Put COMMAND before each rank's program.

*--index-argv-by-rank*
	Append -RANK to each rank's argv[0].

*--max-vm-size* N
	Use only the first N hosts.

*--disable-recovery*, *--enable-auto-cleanup*
	Undo --recoverable.

*--forward-signals* LIST
	Check that these signals are among those that tutti passes on.

*--report-pid* FILE
	Write the launcher's process id to FILE, or with - to standard output.

*--set-sid*
	Leave the terminal's session.

*-d*, *--debug-devel*, *--debug-daemons*, *--leave-session-attached*
	Same as -v.

*--output* LIST
	Any of tag, timestamp, merge-stderr-to-stdout, dir=DIR and file=FILE.

*--display* LIST
	Any of map, allocation and bindings.

*--runtime-options*, *--rtos* LIST
	Any of recoverable, timeout=TIME, error-nonzero-status=false and donotlaunch.

*--do-not-launch*
	Same as tutti map.

*--report-uri* FILE
	Write the URI of the launch or pool to FILE, or with - to standard output.

*--daemonize*
	Return once the pool is up (prte).

*--dvm-uri*, *--dvm*, *--hnp* URI
	Use the pool that URI or file:FILE names (prun, pterm).

*--pid* PID
	Use the pool that prte started as PID (prun, pterm).

*--num-connect-retries* N
	Look N more times for a pool that is not up yet (prun, pterm).

*--wait-to-connect* SECONDS
	Wait so long before each further look (default: 10 ms).

*--ompi-server*, *--nameserver* JOB
	Same as --connect-to; also pid:PID or file:FILE, for the job of that launcher.

*--terminate*
	Stop the pool (prun).

*--singleton* NAME
	Hand an Open MPI 5 singleton over to PRRTE's own prte.

## Options of Hydra and Intel MPI

*--genv* NAME VALUE
	Set a variable for all programs; NAME=VALUE works too.

*--env* NAME VALUE
	Set a variable for this program.

*--genvlist* NAMES
	Pass on only these variables; each host keeps its own.

*--genvnone*
	Pass on no variables; each host keeps its own.

*--envlist* NAMES
	Same as --genvlist, for this program.

*--envnone*
	Same as --genvnone, for this program.

*--gwdir* DIR
	Start all programs in DIR.

*--genvexcl* NAMES
	Same as --unset-env for each name.

*--envexcl* NAMES
	The same, for this program.

*--binding* POLICY
	Same as --bind-to; or Intel's pin=, domain=, map=, cell= and order=, between semicolons.

*--cpu-bind* CPUS
	Give each rank so many CPUs, or those of list:0-3:4-7.

*--order-nodes* ORDER
	Sort the hosts by their slots, ascending or descending.

*--rankmap* MAP
	Give each rank's host by number, as in 0,1,1 or (vector,(0,2,4)).

*--launcher-exec*, *--bootstrap-exec* COMMAND
	Call COMMAND in place of the launcher's usual one.

*--launcher-args*, *--bootstrap-exec-args*, *--launcher-exec-args* ARGS
	Give ARGS to the launcher's command.

*--rmk* KIND
	With user, pass over a batch system's allocation.

*--iface* NAME
	Use this interface for the daemons' links and for MPICH's TCP.

*--prepend-pattern* PATTERN
	Begin each line with PATTERN: %r rank, %h host, %p host number, %g world.

*--outfile-pattern*, *--outfile* PATTERN
	Write standard output to the files that PATTERN names.

*--errfile-pattern*, *--errfile* PATTERN
	Write standard error to the files that PATTERN names.

*--print-all-exitcodes*
	Print each rank's wait status at the end.

*--pmi-port*
	Serve MPICH on a TCP port, for wrappers that close descriptors.

*--hybrid-hosts*
	Start ranks on other hosts in the login's directory.

*--enable-hostname-propagation*
	Have MPICH use each host's name as it is listed, and so that name's network.

*--enable-x*
	Give -X to ssh.

*--disable-x*
	Give -x to ssh.

*--gtool* SPEC
	Run some ranks under a tool, as in 'valgrind -q:0,2-3'.

*--gtoolfile* FILE
	Same as --gtool for each line of FILE.

*--aps*, *--mps*
	Same as --exec-agent aps.

*--silent-abort*
	Keep Intel MPI silent in MPI\_Abort.

*--prot*
	Have Intel MPI print its protocols.

*--ilp64*
	Preload Intel MPI's interface for 64-bit integers.

*--trace*
	Preload Intel's trace collector.

*--check\_mpi*, *--check-mpi*
	Preload Intel's correctness checker.

*--pmi\_args* PORT
	Serve an MPICH program that was started without a launcher.

## Options of srun

*--ntasks* N
	Same as -n.

*--ntasks-per-node*, *--tasks-per-node* N
	Same as --npernode.

*--cpus-per-task* N
	Same as --cpus-per-rank.

*--gpus-per-task* N
	Same as --gpus-per-rank.

*--nodelist*, *-w* HOSTS
	Same as -H.

*--label*
	Same as --tag-output.

*--time*, *-t* TIME
	Same as --timeout, but a bare number is minutes.

*--job-name*, *-J* NAME
	Same as --name.

*--chdir*, *-D* DIR
	Same as --wdir.

*--unbuffered*, *-u*
	Same as --line-buffer.

*--mpi* KIND
	Ranks are served PMIx, PMI-2 and PMI-1 anyway.

*--partition*, *-p*, *--account*, *-A*, *--qos*, *--reservation*, *--constraint*, *--exclusive*, *--exclude*, *--mem*, *--mem-per-cpu* VALUE
	Instead: give it to sbatch or salloc, and run tutti inside that allocation.

*--gres*, *--gpus*, *--gpus-per-node* VALUE
	Instead: ask sbatch or salloc for GPUs, and hand them to ranks with --gpus-per-rank.

*--export* LIST
	Instead: ranks get the whole environment, and -x NAME=VALUE adds to it.

*-o*, *-e*, *--error* FILE
	Instead: redirect with > and 2>, or give --output-filename DIR.

*--kill-on-bad-exit*, *-K*, *--overlap*, *--exact*
	Instead: leave it out: a rank that fails stops the job, and launches share an allocation by its free slots.

*--pty*
	Instead: use srun for a shell, or 'tutti gdb JOB RANK' for a debugger.

*--nodes* N
	Instead: give -n and --ppn, or name the hosts with -H.

*--distribution* VALUE
	Instead: use --bind-to and --map-by.

## Options that are accepted and change nothing

*--allow-run-as-root*
	Root needs no flag.

*--envall*, *--genvall*, *--fwd-environment*
	Ranks get the whole environment anyway.

*--get-stack-traces*, *--report-state-on-timeout*
	A job that times out has its stacks printed anyway.

*--show-progress*
	A slow start shows progress anyway.

*--hetero-nodes*, *--hetero-apps*, *--uniform-nodes*
	Each host is examined anyway.

*--ordered-output*
	Lines of different ranks are never mixed anyway.

*--no-aggregate-help*
	Every rank's messages are shown anyway.

*--disable-hostname-propagation*
	MPICH finds its host's name itself anyway.

*--noprefix*, *--no-app-prefix*
	Only --prefix changes the ranks' paths anyway.

*--novm*, *--do-not-resolve*, *--use-regexp*, *--fwd-mpirun-port*
	These tune how Open MPI's own daemons start.

*--cartofile*, *--cf* FILE
	Open MPI ignores it too.

*--system-server*, *--system-server-first*, *--system-server-only*
	Pools are found by name.

*--demux*, *--topolib*, *--localhost*, *--personality* VALUE
	These tune the launchers that tutti replaces.

## Options that are refused

*--tv*, *--debugger*, *--gdb*, *--gdb-args*, *--stop-on-exec*, *--stop-in-init*, *--stop-in-app*, *--output-proctable*
	Instead: debuggers attach to tutti: use 'tutti gdb JOB RANK', or start tutti under a parallel debugger.

*--debug*
	Instead: debuggers attach to tutti: use 'tutti gdb JOB RANK'.

*--debug-daemons-file*, *--profile*
	Instead: it records the insides of daemons that tutti does not run; -v shows each step and its time.

*--xterm*
	Instead: tutti opens no windows: use --enable-x with --gtool 'xterm -e:RANKS', or 'tutti gdb JOB RANK'.

*--xml*, *--xml-file*, *--report-events*, *--display-topo*, *--display-diffable-map*
	Instead: what reads Open MPI's formats could not read tutti's; --report and 'tutti map --json' write JSON.

*--report-child-jobs-separately*
	Instead: spawned ranks belong to the job, so their failure cannot be left out; --report gives each one's end.

*--output-from* RANK
	Instead: tutti drops no rank's output; -outfile-pattern out.%r sets each apart.

*--max-restarts* N
	Instead: MPI cannot take back a restarted rank; --restarts N restarts the whole job.

*--add-host*, *--add-hostfile* VALUE
	Instead: a job does not change a pool that others share; use 'tutti pool add'.

*--keepalive* FD
	Instead: it is for the prte that an Open MPI singleton starts, with --singleton.

*--set-cwd-to-session-dir*
	Instead: that directory is removed with the job, and the ranks' files with it; use --wdir.

*--soft*, *--arch* VALUE
	Instead: neither Open MPI nor Hydra has it; use -n and -H.

*--gpu-support* VALUE
	Instead: tutti cannot switch a library's GPU support; for Open MPI 5, --mca accelerator null turns it off.

*--gpu-subdevs-per-proc* N
	Instead: tutti hands out devices as their driver numbers them; use --gpus-per-rank.

# HOSTS

An item of *-H* is [_user_*@*]_name_[*:*_slots_]. A name may hold ranges, as in
n[01-64] or r[1-2]c[1,3]. An IPv6 address needs brackets before a count. *^*_name_
leaves a host out. *+n3* is host 3, from 0, of the allocation or the host
file; *+e* is all of its hosts that are still unused, and *+e:2* two of them.

A host file has one such item on each line, and after it any of *slots=*,
*max_slots=*, *user=* and *port=*. Comments begin with *#*. A host that is named
again gains those slots, or one if there is no count.

*--hostfile* chooses within an allocation, *-H* within either, and a rank file
within all three. A rank file has lines such as:

```
rank 0=n01 slot=0-3
rank 1=n02 slot=1:0,2
```

The first gives rank 0 cores 0 to 3. The second gives rank 1 cores 0 and 2 of
socket 1.

# PLACEMENT

Counted slots fill in order. Hosts without a count share the ranks evenly, in
blocks. Without *-n* there is one rank for each slot, or for each core where no
count is given. More ranks than slots go round the hosts again, except past
*max_slots* or an allocation.

A host's usable cores, those within the inherited mask and cgroup, are split
evenly among its ranks. With more ranks than cores, the ranks are not bound and
are told to yield when idle. Spawned ranks are not bound unless the spawn asks.
In a pool a rank gets a slot's share of the free cores, and with *PE=*_N_ it takes
as many slots as cover _N_ cores.

*--map-by* takes *slot*, *node*, *seq*, *gpu*, *ppr:*_N_*:*_part_,
*pe-list=*_list_, *rankfile:file=*_file_ or a _part_: *hwthread*, *core*,
*l1cache*, *l2cache*, *l3cache*, *numa*, *socket* or *package*. After colons may
come *PE=*_N_, *SPAN*, *HWTCPUS*, *OVERSUBSCRIBE*, *NOOVERSUBSCRIBE*, *NOLOCAL*
and *ORDERED*.

*--bind-to* takes *none*, a _part_ with an optional width (*core:4*), *gpu*,
*cpu-list:ordered*, *rr*, or *user:*_0+1,2+3_ in the system's CPU numbers.

# DIALECTS

Called as *mpirun*, *mpiexec*, *orterun* or *prterun*, tutti speaks Open MPI's
dialect. Called as *mpiexec.hydra*, *mpirun.mpich* or *mpiexec.mpich*, or through
a link to one of these, it speaks Hydra's. As *prte*, *prun* and *pterm* it
starts, uses and stops a pool. To get these commands, put
_PREFIX/lib/tutti/openmpi_ or _PREFIX/lib/tutti/hydra_ first in PATH.

Every dialect accepts the options of the others. What differs:

[[ 
:[ *tutti*
:[ *Open MPI*
:[ *Hydra*
|  without -n
:  one per core
:  one per core
:  one per host
|  -n 4 -H a,b
:  a a b b
:  a a b b
:  a b a b
|  -N
:  per host
:  per host
:  same as -n
|  binding
:  even split
:  even split
:  none
|  a non-zero exit
:  stops the job
:  stops the job
:  others finish
|  tag
:  [0]
:  [1,0]<stdout>:
:  [0]

MCA parameters for the launcher (*plm*, *oob*, *orte*, *prte*, *rmaps*, *routed*,
*ras*, *hwloc_base*) become the options of the same meaning, and do not reach the
ranks. All others reach them as OMPI_MCA\_ variables. An option wins over *--mca*,
*--mca* over the environment, and the environment over a file.

# SIGNALS

SIGINT, SIGTERM and SIGHUP go to the ranks and end the job; ranks that are still
there after *--grace* are killed. A second Ctrl-C kills at once. Ctrl-Z stops the
ranks and *fg* resumes them. SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGABRT and SIGXCPU
are passed on.

# LEFTOVER PROCESSES

Processes that ranks leave running get 5 s after the last rank has ended, unless
tutti stopped the ranks, and up to *--linger* while one still computes or moves
data. What remains gets SIGTERM, then SIGKILL after *--grace*, and is named.
Filters such as *tee* and helpers such as PyTorch's torch_shm_manager come last.
An interrupt or *--timeout* that cuts one off gives 128 + signal, or 124. A daemon
that is in use outside the job, such as an ssh control master, a tmux server or a
server under *nohup*, is left alone.

# CONNECTING LAUNCHES

With *--connect-to* _job_, the job shares published names with _job_, and the two
can connect and accept. _job_ is the name or id of a job or a pool that *tutti ps*
or *tutti pool status* shows on this host, or *pid:*PID for the launch of that
process. Each launch keeps its own hosts, output and status, and either may end
first. If one fails between a connect and the disconnect, the other is stopped
with status 1, unless it is recoverable; an MPICH job is only told.

# EXIT STATUS

0
	Every rank exited 0, or every survivor of a recoverable job did.

the rank's code, or 128 + signal
	The first failure. For MPI_Abort its code, but never 0 for a non-zero code.

1
	A rank left without finalizing, or without initializing while others waited
	for it. For *batch*, a line failed.

2
	A wrong command line or file. Nothing was started.

124
	*--timeout* or *--stall-timeout* passed.

125
	A host could not be started or was lost, or tutti itself failed: output could
	not be written, say, or went to a closed standard output or error.

126, 127
	The program is not executable, or was not found.

128 + signal
	The launcher was interrupted and the ranks died of it. 141 means that the
	reader closed the pipe.

# ENVIRONMENT

Ranks get the launcher's directory, umask, soft limits and environment. Remote
ranks keep their host's own HOSTNAME, DISPLAY, XDG_RUNTIME_DIR, XDG_SESSION\_\*,
KRB5CCNAME, NVIDIA_VISIBLE_DEVICES, NVIDIA_DRIVER_CAPABILITIES and
NVIDIA_REQUIRE\_\*, the login's ssh and D-Bus variables, and what a batch system
sets for each host. *-x* overrides that. tutti adds these, and the variables of
Open MPI and Hydra that wrappers read:

TUTTI_RANK, TUTTI_SIZE
	The rank, and the size of its MPI_COMM_WORLD.

TUTTI_LOCAL_RANK, TUTTI_LOCAL_SIZE
	The same among the ranks on its host.

TUTTI_JOB, TUTTI_HOST, TUTTI_RESTART_COUNT
	The job's id, the host's name as it was given, and the restarts so far.

TUTTI_PRELOAD_DIR
	Where preloaded files are.

TUTTI_HEARTBEAT
	With *--stall-timeout*: a file to touch as a sign of progress.

LD_PRELOAD
	Ends with tutti's library that finds the place of a crash. Only shells and
	other wrappers see it.

tutti itself reads:

TUTTI_CRASH_HOOK
	In a rank's environment, 0 turns that library off, and 1 on for any program.

TUTTI_DIALECT
	*openmpi* or *hydra*, in place of the dialect that the name gives.

TUTTI_STATE_DIR
	Replaces _/tmp_ as the place of the state directory.

TUTTI_LOG_DIR
	Replaces _~/.local/state/tutti_ as the place of detached jobs' logs.

MPIEXEC_TIMEOUT, MPIEXEC_UNIVERSE_SIZE
	Defaults for *--timeout* and *--usize*.

OMPI_MCA\_\*, PRTE_MCA\_\*
	The launcher's MCA parameters, except in Hydra's dialect.

HYDRA\_\*, I_MPI\_\*, MPIEXEC_PORT_RANGE
	Host file, launcher and its arguments, interface, binding, ranks per host and
	ports, except in Open MPI's dialect.

HWLOC_SYNTHETIC, HWLOC_XMLFILE
	A topology for *tutti map* to assume on every host.

CUDA_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES, ZE_AFFINITY_MASK
	The GPUs that *--gpus-per-rank* chooses among.

SLURM\_\*, PBS\_\*, LSB\_\*, PE_HOSTFILE
	The allocation.

# FILES

_/tmp/tutti-UID_
	Control sockets, the records of the last 100 jobs, and the slots that launches
	have taken of an allocation. It must be the user's
	own and private; otherwise jobs run without it, and tutti says so. Live
	launches lock it against *systemd-tmpfiles*(8), and put back their sockets and
	records if another cleaner removes them.

_$TMPDIR/tutti-UID/pmix.HOST.tool.PID_
	Tells PMIx tools where the launcher listens.

_~/.local/state/tutti_
	The output and report of each detached job. tutti never removes them.

_~/.openmpi/mca-params.conf_, _~/.prte/mca-params.conf_, _/etc/openmpi/openmpi-mca-params.conf_
	MCA parameters, in Open MPI's dialect.

# LIMITS

Past these, tutti refuses at once with status 2:

- 100,000 hosts, and 1,000,000 entries in one list or file
- 10,000,000 ranks, and 65,535 on one host
- 100,000 programs in one job
- 64 MiB for a host file, rank file, app file or batch file
- 255 characters in a host's name, and 64 in the name of a job or pool

An attached job ends with its command, and a pool's queue and jobs with the pool's
head. A detached job, also a recoverable one, outlives its head only by a restart.
tutti runs on Linux only.

No launcher can add what the MPI library lacks: Debian's MPICH 4 cannot spawn or
connect jobs, and only Open MPI 5 can recover inside MPI.

# EXAMPLES

Four ranks here, and then eight on each of 64 hosts:

```
tutti -n 4 ./solver
tutti -H 'n[01-64]:8' ./solver
```

Two ranks on each socket, with eight threads each:

```
tutti --map-by ppr:2:socket:PE=8 -x OMP_NUM_THREADS=8 ./hybrid
```

Two emulated hosts on this one:

```
tutti --launcher local -H alpha:2,beta:2 ./solver
```

Resume from the program's own checkpoints, with one host to spare:

```
tutti --hostfile hosts --restarts 3 --spares 1 ./train
```

Find the rank that hangs:

```
tutti -n 64 --name stuck ./solver &
tutti ps --stacks stuck
```

# SEE ALSO

*ssh*(1), *srun*(1), *hwloc*(7), and the pages in _PREFIX/share/doc/tutti/docs_.
