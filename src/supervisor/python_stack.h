/* Puts a Python program's own frames in the place of its interpreter's. They come from py-spy. */
#pragma once

#include "lib/base/msec.h"
#include "supervisor/backtrace.h"

/* `traces` are those of `count` threads of the process. In each that runs Python code, the frames from the
 * interpreter outward are replaced by Python's, in which the standard library counts as runtime. If py-spy
 * cannot give them by `deadline`, one frame stands for them all, and this returns a line of advice, which the
 * caller frees. Otherwise it returns NULL. It may start a child, whose end wait4(-1) may report. */
char *python_stack_merge(pid_t pid, const pid_t *threads, size_t count, struct backtrace *traces,
                         msec_t deadline);
