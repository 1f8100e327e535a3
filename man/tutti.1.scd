tutti(1)

# NAME

tutti - start and supervise MPI and other parallel jobs

# SYNOPSIS

*tutti* [*run*] [_options_] _program_ [_args_] [*:* [_options_] _program_ [_args_]]...++
*tutti* *map*|*doctor* [_options_] [_program_]++
*tutti ps* [_job_] [*--all*] [*--json*] [*--stacks*]++
*tutti* *attach*|*restart* _job_++
*tutti logs* _job_ [*--rank* _r_] [*--follow*]++
*tutti wait* [_job_] [*--next*] [*--timeout* _time_] [*--json*]++
*tutti kill* _job_ [*--signal* _signal_]++
*tutti gdb* _job_ _rank_ [_gdb arguments_]++
*tutti pool* *start*|*stop*|*status* _name_ [_options_]++
*tutti pool* *add*|*drain* _name_ _hosts_++
*tutti batch* [_options_] _file_++
*tutti batch* [_options_] *--array* _list_ [*--*] _program_ [_args_]++
*tutti help* [_command_|*all*]

# DESCRIPTION

tutti runs a program as a number of ranks, on one host or many. It serves PMIx,
PMI-1 and PMI-2 at once, so Open MPI and MPICH programs run unmodified, and so do
plain commands. This page is the reference; the guide (see SEE ALSO) has examples.

tutti runs a _daemon_ on each host, and one _head_ process that steers them. A
_slot_ is room for one rank. A _try_ is one run of a job that can restart.

# COMMANDS

A _job_ is an id, a *--name*, or a Slurm job id (see BATCH SYSTEMS). The commands
work from any login of the same user, on the launching host and the job's hosts.

*run*
	Runs a job. The word may be left out, unless the program is named like a command.

*map*
	Prints where ranks would go. It contacts a host only if that host's processors
	decide its count.

*doctor*
	Starts the daemons, and prints each host's versions, limits, network and fast
	hardware; then, after a blank line, the tuning. With a program, it shows the
	program's MPI and PMIx, and which libpmix will serve it.

*ps*
	Shows jobs, hosts and ranks, and what a job waits for. *--all* adds the recorded
	jobs that have ended, and every detached job that has a log.

*attach*
	Shows a detached job's output from where it was last shown, and exits with the
	job's status. Interrupting it leaves the job running.

*logs*
	Prints all output of a detached job, during and after its run.

*wait*
	Waits for a job, and exits with its status, or 125 if its launcher or this
	host's daemon is lost. A name means the running job, else one that starts within
	1 s, else the last that ended (unless *--next*), else the next to start.
	Without _job_ it takes the newest running job, or the next.

*kill*
	Stops a job as SIGTERM to its launcher would. With *--signal*, INT, HUP, QUIT and
	KILL end the job too, and others are only passed on.

*restart*
	Gives the ranks SIGTERM and the grace, and starts a new try. That uses up none
	of *--restarts*. It works without that option too, but then what ranks have read
	of a pipe on standard input is not given again.

*gdb*, *pool*, *batch*
	See DEBUGGING, POOLS and BATCHES.

# OPTIONS

Long options take one dash or two, and *=* or a space before their value. Options
end at the program, or at *--*. A TIME is in seconds, has a unit (*ms*, *s*, *m*,
*h*, *d*), or is written as 1:30:00 or 2-12:00:00; 1:30 is minutes and seconds. When
a program gives an option twice the last holds, with a warning.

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

*--fence-limit* BYTES
	Leave the values of a larger PMIx fence to be fetched on demand.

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

## Other launchers' remaining options

These are accepted and change nothing; *tutti help all* says why: *--mpi*,
*--allow-run-as-root*, *--envall*, *--genvall*, *--fwd-environment*,
*--get-stack-traces*, *--report-state-on-timeout*, *--show-progress*,
*--hetero-nodes*, *--hetero-apps*, *--uniform-nodes*, *--ordered-output*,
*--no-aggregate-help*, *--disable-hostname-propagation*, *--noprefix*,
*--no-app-prefix*, *--novm*, *--do-not-resolve*, *--use-regexp*,
*--fwd-mpirun-port*, *--cartofile*, *--cf*, *--system-server*,
*--system-server-first*, *--system-server-only*, *--demux*, *--topolib*,
*--localhost*, *--personality*.

These are refused, with what to do instead: *--partition*, *-p*, *--account*,
*-A*, *--qos*, *--reservation*, *--exclusive*, *--exclude*, *--mem*,
*--mem-per-cpu*, *--mem-per-gpu*, *--constraint*, *-C*, *--gres*, *--gpus*,
*-G*, *--gpus-per-node*, *--gpu-bind*, *--ntasks-per-gpu*, *--export*, *-o*,
*-e*, *--error*, *--kill-on-bad-exit*, *-K*, *--overlap*, *--exact*, *--pty*,
*--nodes*, *--distribution*, *-m*, *--hint*, *--threads-per-core*,
*--ntasks-per-core*, *--ntasks-per-socket*, *--multi-prog*, *--input*, *-i*,
*--tv*, *--debugger*, *--gdb*, *--gdb-args*, *--stop-on-exec*, *--stop-in-init*,
*--stop-in-app*, *--output-proctable*, *--debug*, *--debug-daemons-file*,
*--profile*, *--xterm*, *--xml*, *--xml-file*, *--report-events*,
*--display-topo*, *--display-diffable-map*, *--report-child-jobs-separately*,
*--output-from*, *--max-restarts*, *--add-host*, *--add-hostfile*, *-j*,
*--jobs*, *--keepalive*, *--set-cwd-to-session-dir*, *--soft*, *--arch*,
*--gpu-support*, *--gpu-subdevs-per-proc*.

# HOSTS

An item of *-H* is [_user_*@*]_name_[*:*_slots_]. A name holds letters, digits, dots,
dashes and underscores, in either case, and ranges as in n[01-04,07]. An IPv6
address needs brackets before a count. *^*_name_ or a count of 0 leaves a host out.
*+n3* is host 3, from 0, of the allocation or host file; *+e* is all of its unused
hosts, and *+e:2* two of them. A host that is named again gains those slots, or one.
n1 is n1.example.org, and the launching host is one host under all its names and
addresses, unless an entry has its own user or port.

A host file has an item on each line, and after it any of *slots=* (or *cpu=*,
*count=*), *max_slots=*, *user=*, *port=* and Hydra's *binding=*. *sockets=*, *cores=*
and *boards=* are ignored. Comments begin with *#* or *//*, or are written as in C.

An allocation, *--hostfile*, *-H* and a rank file each choose within the one before.
In a rank file, *slot=* holds cores, _socket_*:*_cores_, whole sockets (*S1*) or \*:

```
rank 0=n01 slot=0-3
rank 1=n02 slot=1:0,2
```

## ssh and other agents

Each host needs the same version of tutti, at the same path or on a login's PATH.
ssh runs with *-x -T -o BatchMode=yes -o ControlMaster=no*, so it cannot prompt, and
uses an open control master without becoming one. _~/.ssh/config_ applies. With
*--ssh-args '-o ConnectionAttempts=N'*, late host names are tried until
*--start-timeout*.

Beyond *--fanout*, hosts start one another if they can. Links then move to TCP, on
one port of the launching host and of each host that starts others. Where only ssh
passes the firewall they stay on ssh, and a host cannot outlive that connection.

*--agent* is called as _command_ [*-l* _user_] [*-p* _port_] _host command_, and need not
have a shell. If it passes no input, the daemon connects back over TCP, on one more
port. If it passes no output either, as *docker exec -d*, the host must share your
home or working directory, and for *--detach* the *--log-dir*. *--launch-agent*, as in
'apptainer exec image.sif orted', must run its arguments, not orted itself.

*--launcher local -H a:2,b:2* emulates hosts on this machine, and MPI takes them for
separate. SIGKILL to a rank's parent is then a crash of its host, and SIGSTOP a
freeze; in a pool or batch, signal that process's parent.

## Hosts that join

With *--join*, every host runs the same command, and the one that it names is the
head. Ranks get their own host's environment and directory; the job's options and
input are the head's. The head comes first and the others by name, unless they give
*--node-rank*. A host waits until *--start-timeout*, and then exits with 125. It is
refused if it has another key, version, *--nnodes* or command, or a taken
*--node-rank*. Hosts use further ports too (*--port-range*).

The key is the content of *--key-file*, or TUTTI_KEY, or _~/.tutti/join-key_. One of
fewer than 20 characters, or a regular one, is refused.

With *--restarts*, run the command again in place of a lost host, the head's
included; the others wait *--start-timeout* for it. A host too many waits as a spare
for as long. With *--nnodes* _min_*:*_max_ the job starts with _max_ hosts, or with _min_
once no other has come for 3 s, and restarts whenever one comes or goes. Only a loss
uses up a restart. Without *--restarts* any number may be lost, but a rank's failure
ends the job. The job cannot go on without a head, so keep that from preemption.

SIGTERM to a command is as to a daemon (see SIGNALS), and it exits with 143. Ctrl-C or *tutti kill* ends the whole job.

# BATCH SYSTEMS

Hosts and slots come from the allocation, and daemons start through the batch system,
unless you give *--rmk user* or *--launcher ssh*. They must reach the launcher by TCP.

Slurm
	SLURM_JOB_NODELIST, with SLURM_TASKS_PER_NODE or SLURM_JOB_CPUS_PER_NODE, for every
	component of a heterogeneous job; one *srun*. SLURM_CPUS_PER_TASK works as *PE=*_N_
	unless you choose a binding. Ranks see all of the job's GPUs on their host.

PBS, Torque
	PBS_NODEFILE and PBS_PPN; *pbs_tmrsh*, which needs a shared home directory, else
	ssh. A chunk has one slot unless the job asks for *mpiprocs*. A daemon that cannot
	start says why in the job's error file.

LSF
	LSB_MCPU_HOSTS, LSB_DJOB_HOSTFILE or LSB_HOSTS; *blaunch*, else ssh. *--nolocal* leaves
	out a launch host. LSB_AFFINITY_HOSTFILE is not read.

Grid Engine
	PE_HOSTFILE, without its column of cores; *qrsh -inherit*, else ssh.

Launches that run side by side take free slots, cores and GPUs, if they start on one
host with one state directory. If too few are free they overlap, and say so. Without
*-n*, each still has the whole allocation's count. Steps of *srun* are not counted.

Each rank gets a signal of *scancel* once, and all the time that Slurm grants. Without
*exec*, once the script has died, Slurm may kill the launcher, and ranks
then have at most 10 minutes, without output or MPI_Finalize. At its time limit,
Slurm 22.05 with proctrack/linuxproc itself sends ranks SIGTERM twice. *scontrol
suspend* costs no job.

With a Slurm id, such as 17 or 17_3, *ps* and *kill* act on the tutti jobs in that Slurm
job, also from a login node. *kill* cancels it only if it is pending. *logs* and
*attach* show its detached job's log, or else its output file. *wait* gives its
status: 124 at its time limit, 143 if cancelled, and for an array the highest.
Inside the job, it waits for the newest tutti job. TUTTI_STATE_DIR must be the script's.

# PLACEMENT

Counted slots fill in order. Hosts without a count share the ranks evenly, in blocks,
and without *-n* get one for each core. More ranks than slots go round the hosts again,
or with *--oversubscribe* spread evenly, but never past *max_slots*.

The cores within a host's inherited mask and cgroup, counted from 0, are split evenly
among its ranks. With more ranks than cores, they are not bound and are told to yield
when idle. Under *--torch-env* they are not bound unless asked, since data loaders
inherit a binding.

*--map-by* takes *slot*, *node*, *seq*, *gpu*, *ppr:*_N_*:*_part_, *pe-list=*_list_,
*rankfile:file=*_file_ or a _part_: *hwthread*, *core*, *l1cache*, *l2cache*, *l3cache*,
*numa*, *socket* or *package*. After colons may come *PE=*_N_, *SPAN*, *HWTCPUS*,
*OVERSUBSCRIBE*, *NOOVERSUBSCRIBE*, *NOLOCAL* and *ORDERED*. *--rank-by* changes only the
numbering. *--bind-to* takes *none*, a _part_ with an optional width (*core:4*) or
*:overload-allowed*, *gpu*, *cpu-list:ordered*, *rr*, or *user:*_0+1,2+3_ in the system's
CPU numbers.

*--gpus-per-rank* chooses among the GPUs that the vendor's variable lists, or else that
you may open, and narrows that variable: CUDA_VISIBLE_DEVICES (in bus order),
ROCR_VISIBLE_DEVICES (in the driver's order; HIP_VISIBLE_DEVICES then counts from 0)
or ZE_AFFINITY_MASK (tiles, or cards with ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE). All
programs must have the same list. *--bind-to gpu* binds alike, and hides no GPU.

Spawned ranks take free slots and then spread evenly. They are not bound unless they
ask, and get no GPUs of their own. The info keys are *host*, *hostfile*, *wdir*, *path*,
*env*, *map_by*, *rank_by*, *bind_to*, *ppr*, *npernode* and, outside pools and
allocations, *add-host*. *localhost* is the parent's host.

## Several programs

Programs between colons form one job. So do the lines of an *--app* file, which have a
shell's quotes, comments and backslashes. *-n*, *--wdir*, *--path*, *--pset* and *--env* are
each program's own. Options that choose hosts, place or bind ranks, or set variables
hold for all programs before the first, and after a colon for that program alone.
Other options hold for the job, and are refused if programs disagree. In Open MPI's
dialect, a later program without hosts uses the whole allocation, host file or pool.

If only the first program has a count per host, all share it; where they do not fit
within *-N* or *ppr* together, each has it to itself. Programs that ask for cores choose
first. One without a count gets the slots that are left.

# RANKS

A program is looked for in *--path*, PATH and then the working directory. Ranks get the
launcher's directory, umask, environment, and soft limits on stack, locked memory,
core files and open files. They have no controlling terminal. Where a host lacks the
directory, Open MPI's dialect uses the home directory, with a warning.

## Input

The ranks of *--stdin* read standard input, at the pace of the slowest; the others read
_/dev/null_. What a single rank does not read stays for the next reader, so *while read*
loops work. Nothing else may read the same pipe meanwhile. A terminal is read ahead, in
the foreground only; unread lines go back to the shell, or tutti says that it dropped them.

## Output

Lines stay whole, and a rank blocks when the reader falls behind. Prompts and progress
bars show without their newline. MPI programs, and Python that uses MPI or runs under
*--torch-env*, print each line at once, so a crash loses none. Other programs keep their
buffer unless you give *--line-buffer*. Your own PYTHONUNBUFFERED or *--stream-buffering*
wins. A wrapper should add to PYTHONPATH and LD_PRELOAD, not replace them.

A program that is linked with MPI finds a pseudo-terminal as standard output. For bulk
data a pipe is faster: run it as *env* _program_.

## Preloading

*--preload-files* and *--preload-binary* copy into TUTTI_PRELOAD_DIR on each host; a
program's libraries are not copied. A path below the launcher's directory keeps its
relative name. Ranks start there unless you give *--wdir*, or the host has the
launcher's directory with the same files. The copies go with the job. Files that ranks
have written or changed there stay, and tutti says where; but that is in TMPDIR, so
give checkpoints a full path.

## Leftover processes

Processes that ranks leave running get 5 s after the last rank has ended, unless tutti
stopped the ranks, and up to *--linger* while one computes or moves data. One that only
sleeps, or waits for a slow server, does not count: have the rank *wait* for it. The
rest get SIGTERM and the grace, and are named. That changes the status only after an
interrupt or *--timeout*. A server that is in use outside the job, such as an ssh control
master or tmux, is left alone.

# SIGNALS

SIGINT, SIGTERM, SIGHUP and SIGQUIT go to the ranks and end the job. SIGKILL follows
after *--grace*, or at a second Ctrl-C; after a batch system's SIGTERM there is no default
limit. Ctrl-Z stops the ranks, and *fg* resumes them. SIGUSR1, SIGUSR2, SIGALRM, SIGURG,
SIGABRT and SIGXCPU are passed on.

A signal reaches the programs under a wrapper script too. Filters, as in *solver | tee
log*, first get time to finish. Under *--torch-env*, a Python program's workers get
SIGTERM only once it has ended, unless something else sends it to them, as Slurm does
to a whole step.

Outside an allocation, SIGTERM to a daemon means that its host must go, as in a
shutdown: all of the job's ranks get SIGTERM and the grace, and then the host counts as
lost. When the launcher's host vanishes, ranks get SIGTERM and the grace too, but
without output or MPI_Finalize, and not under *--restarts*. SIGKILL to the launcher kills
them at once. Do not use *pkill -9 tutti*: programs under a wrapper would keep running.

# FAILURES

The first failure ends a job: the other ranks get SIGTERM and the grace. A reset
connection, or an outage shorter than *--host-timeout*, costs only time.

## Restarts

With *--restarts* the job starts again at the same size, once its old processes have
ended. An interrupt, *--timeout* (which covers all tries), unwritable output and a
program that cannot start are not retried. While tries fail within 5 s, the wait
between them doubles from 0.5 s to 30 s. Each try reads standard input from its start;
of a pipe, up to 16 MiB are kept. Output files get a line *tutti: try N begins*.

A spare replaces a host that is lost, does not start, or was the first cause twice in a
row; in a pool the job moves. Without a spare, a dead daemon is started again, or the
other hosts share the ranks. If *max_slots*, *--ppn* or an allocation forbids that, the
status is 125.

A host that is cut off pauses its ranks before the new try starts. A frozen host's ranks
can run for some milliseconds as it wakes: if one stray write could spoil a checkpoint,
put TUTTI_RESTART_COUNT in its name.

*--health-check* runs in *sh* on all hosts and spares, with the first program's environment
and directory but no preloaded files. A host that fails is replaced for this try as a
lost one is. In a pool, only the hosts that the job is about to get are checked.

## Going on

With *--recoverable*, no rank's end stops the others. A rank is lost if it dies of a
signal, goes with its host, or leaves without finalizing. Survivors are told, and its
slot is free for MPI_Comm_spawn. The status is that of the survivors, of an MPI_Abort,
or of the first loss if all are lost. Only Open MPI 5 can recover inside MPI.

# DETACHED JOBS

*--detach* fails as an attached launch would if the ranks do not start. Over ssh, the head
runs on the first other host, where reports and output files are written, and the job
needs no ssh key afterwards. It stays on the launching host, and says so, with preloaded
files, a pipe as input, *--connect-to*, or hosts that cannot connect to each other. A
detached batch stays there too. In an allocation, the script must *tutti wait* before it
ends. A terminal is not passed on as input. A full disk holds the ranks back, and loses
nothing.

With *--restarts*, three hosts or more, and a log on a shared file system, another host
takes over from a lost head, after about twice *--host-timeout*. That costs a restart, and
at most the last second of output. Three or four hosts allow one take-over, five or six
two, and more three; losing half of them at once loses the job. If none takes over, *wait*
and *attach* give 125 after two host time-outs, or eight where one could have.

# POOLS

*pool start* returns once all hosts are up. *add* brings more, or takes back lost ones.
*drain* lets hosts finish their jobs and leave. *stop* gives jobs SIGTERM and their grace.
A pool ends with its head, on the host where it was started, or with its allocation.

A job with *--pool* runs as without it, but waits for free slots and GPUs. A rank with
*PE=*_N_ takes the slots of _N_ cores, and ranks get cores that no other job has, unless
they are bound to larger parts or by a rank file. Jobs start in order; later ones fill
gaps without starving the first. One that can never fit is refused, unless it has
*--oversubscribe*: it then waits for idle hosts. *--timeout* counts from a job's start. A
spawn goes first, and fails after 10 s without slots. A lost host fails only the jobs
that have ranks or their command there.

# BATCHES

A batch runs _tasks_, in *--pool* or on daemons of its own. A task has one rank unless *-n*
says otherwise, no input, and its number in TUTTI_TASK. *ps*, *wait*, *kill*, *attach* and
*logs* take the batch for one job.

*--array* takes numbers, ranges and steps (1,4,10-90:10), zeros to pad with (001-100), and
%4 for four at a time. {} in the command, *-n*, *-x*, *--wdir* and *--preload-files* becomes
the number.

A _file_, or *-* for standard input, has a task on each line, numbered by it: run options
and a command, with a shell's quotes and comments. No shell reads it. An unquoted
redirection, pipe, list, expansion, matching pattern or leading assignment is refused
before any task runs, and the *sh -c* line to write is shown.

Output is printed as well as kept, unless you give *--output nocopy*. For task 7, tags
read [7:0], *--output-filename* writes under _DIR/7_, and *--outfile-pattern* gets the number
at {} or at its end. Files that a line names itself keep their names.

*--resume* skips what has succeeded since the last run without it, and replaces the files
of tasks that run again. Lines are known by their text, so the file may be edited. A run
without *--resume* voids earlier successes at once. Until its first result, removing the
file _LOG.tutti-new-run_ takes that back.

# CONNECTING LAUNCHES

With *--connect-to*, a job shares published names with another job, a pool or *pid:*PID
that is known on this host or appears within 3 s. Both need the same user, tutti and MPI.
Jobs of one pool need no option, and a batch takes none. A pool's job that has it cannot
connect to the pool's other jobs under Open MPI. A program must retry a lookup that
comes too early.

Either launch may end first. If one fails between a connect and the disconnect, the other
is stopped with status 1, unless it is recoverable; an MPICH job is only told, and may
wait for ever. Launches that name the same job reach each other until it ends, so name
the one that runs longest, or a pool.

# DEBUGGING

A crash is placed by a library that ranks preload, and that only shells, Python, Perl and
commands such as *env* and *numactl* pass on. So a static or 32-bit program, or one in a
container or under another tool, gets no place and no tuning. Nor is there a place if
a handler exits, for a stack overflow outside the first thread, or where
kernel.yama.ptrace_scope is 2 or 3.

Without any option, tutti tells of a stopped rank, of one that sits in MPI_Finalize after
a Python exception, and of a PMIx or PMI collective that has been open for 60 s. For
*--stall-timeout*, output to a rank's own file is no progress. Time does not count while
output is held back, the job is suspended, a host is silent or a debugger is attached.

*tutti gdb* runs the host's gdb, and needs ptrace_scope 0. _rank_ may be _world_*:*_rank_ for
spawned ranks. Ctrl-C goes to gdb, and *--timeout* goes on counting. The status is gdb's, 2
without such a rank, 127 without gdb, and 125 if the session is cut short.

Parallel debuggers launch or attach to *tutti run* through MPIR, which lists no spawned
ranks; *make deb* strips the type MPIR_PROCDESC. PMIx tools of the same user, host and
TMPDIR connect by its pid, and can query namespaces and process tables only. A batch
offers neither.

# DIALECTS

Called as *mpirun*, *mpiexec*, *orterun* or *prterun*, tutti speaks Open MPI's dialect. As
*mpiexec.hydra*, *mpirun.mpich* or *mpiexec.mpich*, or through a link to one of these, it
speaks Hydra's. As *prte*, *prun* and *pterm* it starts, uses and stops a pool. As *torchrun*
it takes the options of *torchrun --help*, with defaults from PET\_\*. These commands are in
_openmpi_, _hydra_ and _torch_ under _PREFIX/lib/tutti_. A dialect sets only defaults and
wording; _migration.md_ lists them.

# EXIT STATUS

0
	Every rank exited 0, or every survivor of a recoverable job did.

the rank's code, or 128 + signal
	The first failure. For MPI_Abort its code modulo 256, but never 0 for a non-zero code.

1
	A rank left without finalizing, or without initializing while others waited. A task
	of a batch failed.

2
	A wrong command line or file, a job that does not fit, or Open MPI and MPICH in one job.

124
	*--timeout* or *--stall-timeout* passed.

125
	A host did not start or was lost, or tutti itself failed, as when output cannot be written.

126, 127
	The program is not executable, or was not found.

128 + signal
	The launcher was interrupted and the ranks died of it. 141: the reader closed the
	pipe.

# ENVIRONMENT

Remote ranks keep their host's own HOSTNAME, DISPLAY, XAUTHORITY, XDG_RUNTIME_DIR,
XDG_SESSION\_\*, KRB5CCNAME, NVIDIA_VISIBLE_DEVICES, NVIDIA_DRIVER_CAPABILITIES,
NVIDIA_REQUIRE\_\*, ssh and D-Bus variables, and what a batch system sets there, such as
TMPDIR and the visible GPUs. Another user's login keeps its HOME, USER and the like. The
host's PATH and LD_LIBRARY_PATH follow the launcher's. As *mpirun* or *mpiexec*, ranks also
get variables that only the login sets. An outer job's variables are dropped. *-x*
overrides all this. tutti adds:

TUTTI_RANK, TUTTI_SIZE, TUTTI_LOCAL_RANK, TUTTI_LOCAL_SIZE
	The rank and the size of its MPI_COMM_WORLD; the same on its host.

TUTTI_JOB, TUTTI_HOST, TUTTI_RESTART_COUNT, TUTTI_TASK
	The job's id, the host's name as given, the restarts so far, and a task's number.

TUTTI_PRELOAD_DIR, TUTTI_HEARTBEAT
	Where preloaded files are; with *--stall-timeout*, the file to touch.

LD_PRELOAD, TUTTI_CRASH_SOCKET, TUTTI_TUNING_RULES
	For the library that places crashes and tunes MPI.

PMIX\_\*, PMI\_\*, MPI_LOCALRANKID, MPI_LOCALNRANKS
	For the MPI library, which also needs descriptor 16 left open, or *--pmi-port*.

OMPI_COMM_WORLD\_\*, OMPI_UNIVERSE_SIZE, OMPI_NUM_APP_CTX, OMPI_COMMAND, OMPI_ARGV, OMPI_FILE_LOCATION
	As under mpirun; in Hydra's dialect, only for Open MPI programs.

SLURM_PROCID, SLURM_LOCALID, SLURM_NODEID, SLURM_GTIDS, SLURM_NTASKS, SLURM_NPROCS, SLURM_NTASKS_PER_NODE, SLURM_NNODES, SLURM_NODELIST, SLURM_STEP\_\*
	Under Slurm, these describe the ranks. SLURM_JOB\_\* still describe the allocation.

RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE, GROUP\_\*, ROLE\_\*, TORCHELASTIC\_\*
	With *--torch-env*. Unless you set them, also MASTER_ADDR (rank 0's host as you named it;
	set it for an ssh alias; it follows rank 0 to a spare), MASTER_PORT, OMP_NUM_THREADS
	(the rank's share of the cores) and TORCH_NCCL_ASYNC_ERROR_HANDLING=1.

tutti itself reads:

TUTTI_KEY
	The key for *--join*. Ranks do not get it.

TUTTI_CRASH_HOOK
	In a rank's environment, 0 turns the preloaded library off, and 1 on for any program.

TUTTI_PMIX_COPY_RANKS
	Above so many ranks (4096), those of a host share one copy of the job's PMIx data.
	Up to TUTTI_PMIX_FULL_RANKS, *--fence-limit* then does not apply.

TUTTI_PMIX_FULL_RANKS
	Above so many ranks (16384), libpmix is told only of each host's own, and a preloaded
	library asks for the others.

TUTTI_DIALECT
	*openmpi* or *hydra*, in place of the dialect that the name gives.

TUTTI_STATE_DIR, TUTTI_LOG_DIR
	Replace _/tmp_ and _~/.local/state/tutti_ in FILES.

TUTTI_HARDWARE_ROOT
	Where a daemon looks for _dev_ and _sys/class_, to describe a host for tuning.

MPIEXEC_TIMEOUT, MPIEXEC_UNIVERSE_SIZE
	Defaults for *--timeout* and *--usize*.

OMPI_MCA\_\*, PRTE_MCA\_\*, HYDRA\_\*, I_MPI\_\*
	Those launchers' settings, except in the other's dialect; see _migration.md_.

HWLOC_SYNTHETIC, HWLOC_XMLFILE
	A topology for *tutti map* to assume on every host.

# FILES

_/tmp/tutti-UID_
	The state directory: control sockets, the records of the last 100 jobs, and the slots
	taken of an allocation. It must not be shared between machines. If it is not the user's
	own and private, jobs run without it, and tutti says so.

_$TMPDIR/tutti.UID.\*_, _/dev/shm/tutti.UID.\*_
	A job's temporary files and shared memory, which go with it. If a cleaner removes
	them, tutti puts back its own, but not those of ranks.

_~/.local/state/tutti_
	The output and report of each detached job. tutti never removes them.

_~/.tutti/join-key_
	The key for *--join*, made on first use.

# LIMITS

Past these, tutti refuses at once with status 2:

- 100,000 hosts, 100,000 programs in a job, and 1,000,000 entries in a list or file
- 10,000,000 ranks, and 65,535 on one host
- 64 MiB for a host, rank or app file, or one line of a batch file
- 255 characters in a host's name, and 64 in the name of a job or pool

# SEE ALSO

*ssh*(1), *srun*(1), *hwloc*(7). In _PREFIX/share/doc/tutti/docs_: _guide.md_ for examples,
_migration.md_, _mpi-libraries.md_, and _reports.md_ for the JSON formats.
