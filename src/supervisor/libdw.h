/* The functions of elfutils' libdw, which is loaded on first use so that a small job does not wait for it. */
#pragma once

#include <elfutils/libdwfl.h>

#include "lib/base/error.h"

#define LIBDW_FUNCTIONS(X)           \
    X(dwfl_begin)                    \
    X(dwfl_end)                      \
    X(dwfl_linux_proc_find_elf)      \
    X(dwfl_linux_proc_report)        \
    X(dwfl_linux_proc_attach)        \
    X(dwfl_report_end)               \
    X(dwfl_getthread_frames)         \
    X(dwfl_attach_state)             \
    X(dwfl_thread_state_registers)   \
    X(dwfl_thread_state_register_pc) \
    X(dwfl_getmodules)               \
    X(dwfl_module_getsymtab)         \
    X(dwfl_module_getsym_info)       \
    X(elf_begin)                     \
    X(elf_cntl)                      \
    X(dwfl_frame_pc)                 \
    X(dwfl_addrmodule)               \
    X(dwfl_module_addrname)          \
    X(dwfl_module_info)              \
    X(dwfl_module_addrdie)           \
    X(dwfl_module_nextcu)            \
    X(dwarf_attr_integrate)          \
    X(dwarf_child)                   \
    X(dwarf_diename)                 \
    X(dwarf_filesrc)                 \
    X(dwarf_formstring)              \
    X(dwarf_formudata)               \
    X(dwarf_getsrc_die)              \
    X(dwarf_getsrcfiles)             \
    X(dwarf_haspc)                   \
    X(dwarf_lineno)                  \
    X(dwarf_linesrc)                 \
    X(dwarf_siblingof)               \
    X(dwarf_tag)

struct libdw {
#define LIBDW_DECLARE(name) __typeof__(&name) name;
    LIBDW_FUNCTIONS(LIBDW_DECLARE)
};

bool libdw_load(struct libdw *dw, struct error *err);
