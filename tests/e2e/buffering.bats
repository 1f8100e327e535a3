#!/usr/bin/env bats
# With output to a file or a pipe, MPI programs write each line at once, and other programs are left alone.
# shellcheck disable=SC2016,SC2154 # The ranks' shell expands these; the harness sets the rest.

load harness

PYTHON=/usr/bin/python3

setup() {
    sandbox_setup
    unset PYTHONUNBUFFERED
}

# script FILE LINE...
script() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "${@:2}" >"$1"
    chmod +x "$1"
}

# keeps_lines COMMAND...: on two ranks it prints what mpi_print does.
keeps_lines() {
    launch -n 2 "$@"
    assert_lines before before 'size 2' 'size 2'
}

c_keeps_lines() {
    need "$1"
    local program
    program=$(program mpi_print "$1")
    script wrapper '#!/bin/sh' "$program" 'exit $?'
    keeps_lines "$program"
    keeps_lines ./wrapper
    keeps_lines env A=1 timeout 50 "$program"
    launch -n 1 "$program" early
    assert_output before
    start -n 2 sh -c '"$0" wait; exit $?' "$program"
    await_output 'size 2' 2
}

# unbuffered ARGUMENT...: Python, run by tutti with these arguments, is told not to buffer.
unbuffered() {
    launch -n 1 "$@"
    assert_status 0
    assert_output 1
}

REPORT='import os; print(os.environ.get("PYTHONUNBUFFERED"))'

@test "a C program's lines show at once and outlast a crash: Open MPI 4" { c_keeps_lines ompi4; }
@test "a C program's lines show at once and outlast a crash: Open MPI 5" { c_keeps_lines ompi5; }
@test "a C program's lines show at once and outlast a crash: MPICH 4" { c_keeps_lines mpich4; }
@test "a C program's lines show at once and outlast a crash: MPICH 5" { c_keeps_lines mpich5; }

@test "a Fortran program's lines outlast a crash" {
    need gfortran mpif90.openmpi
    script print.f90 'use mpi' 'integer n, e' 'print "(a)", "before"' 'call mpi_init(e)' \
        'call mpi_comm_size(mpi_comm_world, n, e)' 'print "(a, i0)", "size ", n' \
        'call mpi_barrier(mpi_comm_world, e)' 'call kill(getpid(), 9)' 'end'
    mpif90.openmpi print.f90 -o print
    keeps_lines ./print
    keeps_lines sh -c './print; exit $?'
}

@test "an mpi4py program's lines outlast a crash" {
    "$PYTHON" -c 'import mpi4py' 2>/dev/null || skip "mpi4py is absent (package python3-mpi4py)"
    script main.py 'import os' 'print("before")' 'from helper import world' 'print("size", world.size)' \
        'world.barrier()' 'os.kill(os.getpid(), 9)'
    script helper.py 'from mpi4py import MPI' 'world = MPI.COMM_WORLD'
    script wrapper '#!/bin/sh' "$PYTHON -m main" 'exit $?'
    keeps_lines "$PYTHON" main.py
    keeps_lines ./wrapper
}

@test "Python's use of MPI is found behind wrappers, packages and environments" {
    need "$PYTHON"
    script 'my code/main.py' "#!$PYTHON" 'import json, solver.grid as grid' "$REPORT"
    script 'my code/solver/__init__.py' ''
    script 'my code/solver/grid.py' 'from . import comm'
    script 'my code/solver/comm.py' 'def connect():' '    from mpi4py import MPI'
    ln -s 'my code' code
    script code/solver/__main__.py 'from .grid import comm' "$REPORT"
    script code/run '#!/bin/sh' 'here=$(dirname "$0")' "$PYTHON"' -B "${here}/main.py"'
    script outer 'true' 'code/run'
    unbuffered "$PYTHON" 'my code/main.py'
    unbuffered timeout 50 env A=1 code/main.py
    unbuffered sh -c "cd code && $PYTHON -m solver"
    unbuffered -x PYTHONPATH=code "$PYTHON" -c "import solver.comm; $REPORT"
    unbuffered sh outer
    PATH=$PWD/code:$PATH unbuffered nice run

    "$PYTHON" -m venv --without-pip venv
    cp -r code/solver venv/lib/python3*/site-packages
    unbuffered venv/bin/python -m solver
    unbuffered bash -c '. venv/bin/activate; python -m solver'
}

@test "under --torch-env Python's lines outlast a crash" {
    need "$PYTHON"
    launch -n 1 --torch-env sh -c '"$@"; exit $?' - "$PYTHON" -c 'import os; print("step"); os.kill(os.getpid(), 9)'
    assert_output step
}

@test "Python loses nothing when a signal interrupts a write to a full pipe" {
    need "$PYTHON"
    script main.py 'import signal, sys' 'signal.signal(signal.SIGALRM, lambda *_: None)' \
        'signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)' 'text = ("x" * 99 + "\n") * 100000' \
        'print(text, end="")' 'print(text, end="", file=sys.stderr)' 'sys.stdout.buffer.write(text.encode())' \
        'signal.setitimer(signal.ITIMER_REAL, 0)'
    "$TUTTI" -n 1 --torch-env sh -c "$PYTHON main.py; exit" 2>&1 | { sleep 0.3 && wc -c; } >count
    [ "$(cat count)" = 30000000 ]
}

@test "Python keeps the user's path and sitecustomize, and an inner job gets no path from an outer one" {
    need "$PYTHON"
    script site/sitecustomize.py 'mine = 1'
    launch -n 1 --torch-env -x PYTHONPATH="$PWD/site" "$PYTHON" -c \
        'import sys, sitecustomize; print(sitecustomize.mine, sys.path[1])'
    assert_output "1 $PWD/site"
    launch -n 1 --torch-env -x PYTHONPATH=/a:/b "$TUTTI" -n 1 printenv PYTHONPATH
    assert_output /a:/b
}

@test "other programs find no terminal, also beside an MPI program, and plain Python keeps its buffer" {
    need ompi4 "$PYTHON"
    script wrapper '#!/bin/sh' "$(program mpi_hello ompi4) 1 1 && [ ! -t 1 ]"
    launch -n 1 ./wrapper
    assert_passes
    launch -n 1 --torch-env test ! -t 1
    assert_status 0
    script notes mpi4py
    chmod -x notes
    mkfifo fifo.py
    launch -n 1 "$PYTHON" -c "$REPORT; print(os.isatty(1))" notes fifo.py "$(program mpi_hello ompi4)"
    assert_output $'None\nFalse'
}

@test "the user's own buffering settings win" {
    local show='echo "$OMPI_MCA_ess_base_stream_buffering,$OMPI_MCA_ompi_stream_buffering,${PYTHONUNBUFFERED-unset}"'
    launch -n 1 --torch-env --stream-buffering 2 -x PYTHONUNBUFFERED= sh -c "$show"
    assert_output 2,2,
    script .openmpi/mca-params.conf 'ompi_stream_buffering = 2'
    HOME=$PWD launch -n 1 sh -c "$show"
    assert_output ,,unset
}
