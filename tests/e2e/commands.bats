# What tools and users ask of the command itself: versions, help, completion, and the directories of commands.
# shellcheck disable=SC2016 # The ranks' shells expand these.

load harness

setup() {
    sandbox_setup
    openmpi=${TUTTI%/*}/openmpi hydra=${TUTTI%/*}/hydra
}

@test "each name gives tutti's version and the token that tools look for" {
    launch --version
    assert_prints '^tutti [0-9.]+$'
    capture "$openmpi/mpirun" -V
    assert_prints '^tutti [0-9.]+, .*\(Open MPI\) [0-9.]+$'
    capture "$openmpi/prte_info"
    assert_prints '^PRTE: [0-9.]+$'
    ln -s "$hydra/mpirun" mpiexec
    for command in "$hydra/mpirun" "$hydra/mpiexec.mpich" ./mpiexec; do
        capture "$command" -info
        assert_prints '^HYDRA build details: tutti'
        refute_prints 'Open MPI'
    done
    PATH=$hydra:$PATH capture mpiexec --version
    assert_prints HYDRA
    TUTTI_DIALECT=openmpi capture "$hydra/mpiexec" --version
    assert_prints 'Open MPI'
}

@test "help lists what each command takes" {
    capture "$openmpi/mpiexec" -help all
    assert_status 0
    assert_prints --oversubscribe --mca
    launch --help
    assert_prints 'pool start NAME' --bind-to
    refute_prints --mca
    launch wait --help
    assert_prints '^Usage: tutti wait' --next
    refute_prints --bind-to
}

@test "the first help fits on a screen, and begins with examples" {
    for words in --help -h help 'help help'; do
        # shellcheck disable=SC2086
        launch $words
        assert_status 0
        assert_equal "${lines[0]}" Examples:
        (($(wc -l <<<"$output") < 24 && $(wc -L <<<"$output") <= 80))
        assert_prints 'tutti help run' 'tutti help all' 'man tutti'
    done
    launch help all
    assert_prints 'pool drain NAME' --mca --ntasks
    launch help pool
    assert_prints 'pool drain NAME'
    refute_prints doctor
    launch help status
    assert_status 2
    assert_says "'tutti help ps'"
}

@test "each command has its own help, with an example and its own options first" {
    for command in run map doctor ps attach logs wait kill restart gdb batch 'pool '{start,stop,status,add,drain}; do
        read -ra words <<<"$command"
        launch help "${words[@]}"
        assert_prints "^Usage: tutti $command " '^Example'
        refute_prints 'Other commands'
        (($(grep '^  ' <<<"$output" | wc -L) <= 80))
        assert_equal "$(tutti "${words[@]}" --help)" "$output"
        assert_equal "$(tutti --help "${words[@]}")" "$output"
    done
    assert_matches "$(tutti batch --help | sed -n '/^Options:/,/^Where ranks run:/p')" --resume
}

# advises PATTERN ARGUMENT...
advises() {
    launch "${@:2}"
    ((status != 0))
    assert_says_once "$1"
    refute_says preload
}

@test "a mistyped or guessed command gets the one that was meant" {
    for pair in status:ps list:ps queue:ps docter:doctor stop:kill cancel:kill log:logs launch:run pol:pool \
        version:--version hlep:help --ps:ps --status:ps; do
        capture env PATH="$PWD" "$TUTTI" "${pair%:*}"
        assert_says "did you mean 'tutti ${pair#*:}'"
        refute_says preload
    done
    advises "'tutti pool start'" pool strat work
    advises "'tutti pool status'" pool list
    advises 'goes before its options: tutti doctor' -n 1 doctor
    advises 'did you mean --signal 9' kill -9 job
    advises 'did you mean --json' ps -j
    advises "belongs to 'tutti batch'" --array 1-3 true
    launch run status
    refute_says 'did you mean'
}

@test "a program runs, whatever command its name is near to" {
    printf '#!/bin/sh\necho mine\n' >status
    chmod +x status
    launch status
    assert_status 0
    assert_prints mine
}

@test "slips of quoting, pasting and order are named" {
    advises 'check the name' -n 1 nowhere
    advises "leads to $PWD/nowhere" -n 1 ./nowhere
    advises 'take away the quotes' -n 1 'echo hello'
    advises 'take away the quotes' '-n 1' true
    advises 'no-break space' $'-n\xc2\xa01' true
    for line in $'btl =\xc2\xa0self' $'btl\xc2\xa0= self' $'--mca btl self\xc2\xa0' $'-x A=1\xc2\xa0# why'; do
        echo "$line" >tune
        advises 'tune:1: .*no-break space' --tune tune true
    done
    advises 'typographic dash' $'-\xe2\x80\x93np' 1 true
    advises 'typographic dash' ps $'\xe2\x80\x94json'
    advises 'carriage return' -n 1 $'true\r'
    advises 'N seems to be left out' -n true
    advises "-x takes 'true' as its value" -n 1 -x true
    advises '-x A=1' -n 1 A=1 true
    advises 'give -n 4' 4 true
    advises 'did you mean -np 4' -np4 true
    touch hello.c train.py
    advises 'compile it' -n 1 hello.c
    advises 'put python before it' -n 1 train.py
    printf '#!/usr/bin/env bash\r\ntrue\r\n' >windows
    chmod +x windows
    advises dos2unix -n 1 ./windows
    launch true -n 4
    assert_status 0
    assert_says_once 'options go before the program'
    launch -n 1 true -n 4
    assert_silent
}

@test "srun's other habits work, or are told where they belong" {
    launch --mpi=pmix -u -J mine -D / --cpu-bind=cores -n1 pwd
    assert_status 0
    assert_prints '^/'
    advises 'give it to sbatch or salloc' -p debug true
    advises 'gpus-per-rank' --gres=gpu:1 true
    advises 'ask sbatch or salloc for GPUs' -G 2 true
    advises 'gpus-per-rank' --gpu-bind=closest true
    advises 'give it to sbatch or salloc' -C haswell true
    advises 'use-hwthread-cpus' --hint=nomultithread true
    advises 'between colons' --multi-prog programs.conf
}

@test "on other hosts, advice fits what this host has, and ssh's errors have real names" {
    cluster_up 1
    on head sh -c 'mkdir /run/own && cp /bin/true /run/own/here'
    on n1 sh -c 'mkdir /run/own && cp /bin/hostname /run/own/status'
    PATH=/run/own:$PATH launch -H n1:1 status
    assert_output n1
    launch -H n1:1 /run/own/here
    assert_says_once preload-binary
    advises 'check the path' -H n1:1 /run/own/nowhere
    advises 'nowhere1: .*hostname nowhere1' -H nowhere1 true
    advises 'nowhere1, nowhere2: .*hostname nowhere1.*likewise' -H nowhere1,nowhere2 true
}

@test "a mistyped option gets a suggestion and starts nothing" {
    launch --bindto core touch started
    assert_status 2
    assert_says "unknown option '--bindto'" 'did you mean --bind-to\?'
    [[ ! -e started ]]
}

@test "the manual lists the options of the table" {
    launch --help=manual
    assert_equal "$(sed -n '/^## Where ranks run/,/^# HOSTS/p' "$ROOT/man/tutti.1.scd" | sed '$d')" "$output"
}

@test "a deleted working directory matters only without --wdir" {
    capture sh -c 'mkdir gone && cd gone && rmdir ../gone && exec tutti -n 1 --wdir / pwd'
    assert_status 0
    assert_output /
    capture sh -c 'mkdir gone && cd gone && rmdir ../gone && exec tutti -n 1 pwd'
    assert_says 'directory.*gone'
}

@test "a closed standard descriptor is not taken for something else" {
    capture sh -c 'exec tutti -n 1 sh -c "cat; echo kept; echo lost >&2" <&- 2>&-'
    assert_status 125
    assert_output kept
}

complete_in_bash() {
    COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=(tutti "${1##* }") COMP_CWORD=1
    _tutti
    echo "${COMPREPLY[*]}"
}

@test "bash completes commands, options and values" {
    # shellcheck source=completions/tutti.bash
    source "$ROOT/completions/tutti.bash"
    assert_equal "$(complete_in_bash 'tutti p')" 'ps pool'
    assert_equal "$(complete_in_bash 'tutti pool st')" 'start stop status'
    assert_equal "$(complete_in_bash 'tutti help d')" doctor
    assert_equal "$(complete_in_bash 'tutti -n 2 --with')" --with-ft
    assert_equal "$(complete_in_bash 'tutti map --bind-to n')" 'none numa'
    assert_equal "$(complete_in_bash 'tutti wait job --ne')" --next
    assert_equal "$(complete_in_bash 'tutti --bind-to=n')" 'none numa'
    assert_equal "$(complete_in_bash 'tutti --map-by ppr:')" ''
    assert_equal "$(tutti --complete tutti -n 2 ./program --n)" '<files>'
    assert_equal "$(tutti --complete tutti --hostfile=h)" '<files>'
    assert_equal "$(tutti --complete tutti pyth)" '<commands>'
    assert_equal "$(tutti --complete tutti -genv A=1 '')" '<commands>'
    assert_equal "$(tutti --complete tutti pool add p '')" '<hosts>'
}

@test "zsh completes too" {
    need zsh
    capture zsh -fc 'compadd() { print -l ${(P)2} }; words=(tutti --launcher s) CURRENT=3; () { source $1 } $0' \
        "$ROOT/completions/_tutti"
    assert_lines ssh slurm sge
}

@test "Open MPI 5's mpirun hands over through OMPI_PRTERUN" {
    need ompi5
    for hook in "$openmpi/prterun" "$TUTTI"; do
        OMPI_PRTERUN=$hook capture "$(prefix ompi5)/bin/mpirun" --tag-output -n 1 sh -c 'echo $TUTTI_SIZE'
        assert_output '[1,0]<stdout>: 1'
    done
}

@test "an Open MPI 5 program without a launcher still finds PRRTE's prte" {
    need ompi5
    PATH=$openmpi:$(prefix ompi5)/bin:$PATH PRTE_ALLOW_RUN_AS_ROOT=1 PRTE_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
        PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl_tcp_if_include=lo \
        capture "$(program mpi_spawn_loop ompi5)" 1
    assert_passes
}

@test "an MPICH program without a launcher spawns through mpiexec" {
    need mpich5
    PATH=$hydra:$PATH MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp capture "$(program mpi_spawn_loop mpich5)" 1
    assert_passes
    assert_clean
}

@test "mpi4py's MPIPoolExecutor takes its size from the launcher" {
    need ompi4
    cat >pool.py <<'END'
from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor

def size(_):
    return MPI.COMM_WORLD.size

if __name__ == "__main__":
    with MPIPoolExecutor() as pool:
        print(*set(pool.map(size, range(8))))
END
    capture "$openmpi/mpiexec" -n 1 -usize 3 /usr/bin/python3 pool.py
    assert_status 0
    assert_output 2
    capture "$openmpi/mpiexec" -n 3 /usr/bin/python3 -m mpi4py.futures pool.py
    assert_status 0
    assert_output 3
}

@test "CMake finds mpiexec in a directory, and ctest runs its tests side by side" {
    need ompi4 mpich4 cmake
    cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.18)
project(hello C)
find_package(MPI REQUIRED COMPONENTS C)
add_executable(hello $ROOT/tests/programs/mpi_hello.c)
target_link_libraries(hello MPI::MPI_C)
enable_testing()
foreach(n RANGE 1 3)
  add_test(NAME n\${n} COMMAND \${MPIEXEC_EXECUTABLE} \${MPIEXEC_NUMPROC_FLAG} \${n} \$<TARGET_FILE:hello> \${n} 1)
endforeach()
END
    for pair in "$openmpi openmpi" "$hydra mpich"; do
        dir=${pair% *} library=${pair##* }
        PATH=$dir:$PATH cmake -B "$library" -DMPI_C_COMPILER="$(command -v "mpicc.$library")"
        assert_matches "$(<"$library/CMakeCache.txt")" "^MPIEXEC_EXECUTABLE:FILEPATH=$dir/mpiexec$"
        cmake --build "$library"
        capture ctest --test-dir "$library" -j 3
        assert_prints '100% tests passed, 0 tests failed out of 3'
    done
}
