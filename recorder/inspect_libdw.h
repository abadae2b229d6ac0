/* libdw, loaded by the unwinder alone: with its decompressors it would slow every command's start.
 */
#pragma once

#include <elfutils/libdwfl.h>

#include "base/buf.h"
#include "base/library.h"

#define LIBDW_CALLS(X) \
    X(dwfl_begin) \
    X(dwfl_report_elf) \
    X(dwfl_report_end) \
    X(dwfl_attach_state) \
    X(dwfl_getthread_frames) \
    X(dwfl_thread_state_registers) \
    X(dwfl_frame_pc) \
    X(dwfl_addrmodule) \
    X(dwfl_module_info) \
    X(dwfl_module_getelf) \
    X(dwfl_module_addrname) \
    X(dwfl_module_getdwarf) \
    X(dwarf_addrdie) \
    X(dwarf_get_units) \
    X(dwarf_haspc) \
    X(dwarf_getsrc_die) \
    X(dwarf_linesrc) \
    X(dwarf_lineno) \
    X(dwarf_child) \
    X(dwarf_siblingof) \
    X(dwarf_tag) \
    X(dwarf_attr) \
    X(dwarf_attr_integrate) \
    X(dwarf_formstring) \
    X(dwarf_formudata) \
    X(dwarf_getsrcfiles) \
    X(dwarf_filesrc)

extern struct libdw {
    LIBDW_CALLS(LIBRARY_POINTER)
} libdw;

/* Also loads the C++ demangler, where there is one. */
int libdw_load(struct error *err);

/*
 * Appends the frames at one address, each ended by a NUL: the calls that were inlined there, then
 * "FUNCTION at FILE:LINE (MODULE+0xOFFSET)", with as much of that as is known.
 */
void libdw_describe(Dwfl *session, Dwarf_Addr address, struct buf *out);
