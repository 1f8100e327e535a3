/* The registers and the top of the stack of a process's first thread, taken with as little harm to it as can
 * be: the program is meant to run on, many times a second, as if nothing had happened. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    SNAPSHOT_REGISTERS = 32,
    SNAPSHOT_STACK_SIZE = 32 << 10,
};

struct snapshot {
    pid_t pid;
    uint64_t pc;
    uint64_t registers[SNAPSHOT_REGISTERS]; /* as DWARF numbers them */
    int first_register, register_count;     /* those that are known */
    uint64_t stack_address;
    size_t stack_size;
    uint8_t stack[SNAPSHOT_STACK_SIZE];
    int64_t helper_cpu_us; /* what it has cost beside the caller's own time */
};

/* Stops the thread for some microseconds, or not at all if it sleeps in a call that a stop would cut short.
 * Fails where ptrace is forbidden, while a debugger has the process, and on processors other than x86-64 and
 * AArch64. Meanwhile wait4(-1) may report a ptrace stop. */
bool snapshot_take(pid_t pid, struct snapshot *snapshot);
/* Succeeds only for a thread that sleeps in a call which thread_stop() would harm, such as write(). */
bool snapshot_take_if_fragile(pid_t thread, struct snapshot *snapshot);
/* Reads a word. Beyond the copy it reads the running process, whose outer frames change seldom. */
bool snapshot_read(const struct snapshot *snapshot, uint64_t address, uint64_t *word);
/* The CPU time of the calling thread, in microseconds. */
int64_t snapshot_thread_cpu_us(void);
