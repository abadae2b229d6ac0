/* Names the function, file and line at an address. This runs only in the confined unwinder. */
#include "recorder/inspect_libdw.h"

#include <dwarf.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/mem.h"

enum {
    MAX_SCOPE_DEPTH = 64,
    MAX_INLINED = 32,
    MAX_NAME_BYTES = 400,
};

struct libdw libdw;
static char *(*demangle)(const char *name, char *buffer, size_t *size, int *status);

struct position {
    const char *file; /* NULL when unknown */
    int line;
};

/* The inlined calls that cover an address, outermost first. */
struct inlined {
    Dwarf_Die calls[MAX_INLINED];
    size_t count;
};

int libdw_load(struct error *err)
{
#define AS_SYMBOL(name) { #name, &libdw.name },
    static const struct library_symbol symbols[] = { LIBDW_CALLS(AS_SYMBOL) };
    static const struct library_symbol demangler = { "__cxa_demangle", &demangle };

    if (library_load("libstdc++.so.6", "libstdc++6", &demangler, 1, err) < 0)
        demangle = NULL;
    return library_load("libdw.so.1", "libdw1", symbols, COUNT_OF(symbols), err);
}

static bool find_unit(Dwarf *dwarf, Dwarf_Addr address, Dwarf_Die *unit)
{
    Dwarf_CU *at = NULL;

    if (libdw.dwarf_addrdie(dwarf, address, unit))
        return true;
    /* Clang writes no index of addresses. */
    while (libdw.dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, NULL) == 0)
        if (libdw.dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

/* Namespaces and classes have no addresses of their own, so each is searched. */
static bool find_inlined(Dwarf_Die *scope, Dwarf_Addr address, int depth, struct inlined *out)
{
    Dwarf_Die die;

    if (depth == MAX_SCOPE_DEPTH || libdw.dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = libdw.dwarf_tag(&die);

        if (libdw.dwarf_haspc(&die, address) > 0) {
            if (tag == DW_TAG_inlined_subroutine && out->count < MAX_INLINED)
                out->calls[out->count++] = die;
            find_inlined(&die, address, depth + 1, out);
            return true;
        }
        if ((tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type) &&
            find_inlined(&die, address, depth + 1, out))
            return true;
    } while (libdw.dwarf_siblingof(&die, &die) == 0);
    return false;
}

static struct position position_of(Dwarf_Die *unit, Dwarf_Addr address)
{
    Dwarf_Line *line = libdw.dwarf_getsrc_die(unit, address);
    struct position at = { 0 };

    if (line && libdw.dwarf_lineno(line, &at.line) == 0)
        at.file = libdw.dwarf_linesrc(line, NULL, NULL);
    return at;
}

static struct position call_site_of(Dwarf_Die *unit, Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;

    if (libdw.dwarf_formudata(libdw.dwarf_attr(call, DW_AT_call_file, &attribute), &file) != 0 ||
        libdw.dwarf_formudata(libdw.dwarf_attr(call, DW_AT_call_line, &attribute), &line) != 0 ||
        libdw.dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return (struct position){ 0 };
    return (struct position){ libdw.dwarf_filesrc(files, file, NULL, NULL), (int)line };
}

static const char *name_of(Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    const char *name =
        libdw.dwarf_formstring(libdw.dwarf_attr_integrate(call, DW_AT_linkage_name, &attribute));

    if (name && span_starts(span_of(name), "_Z") && demangle)
        return name;
    return libdw.dwarf_formstring(libdw.dwarf_attr_integrate(call, DW_AT_name, &attribute));
}

static void add_function(struct buf *out, const char *symbol, struct position at)
{
    /* What follows an @ is a symbol's version. */
    AUTO(mem_drop) char *name = symbol ? mem_dup(symbol, strcspn(symbol, "@")) : mem_strdup("??");
    AUTO(mem_drop)
    char *readable =
        demangle && span_starts(span_of(name), "_Z") ? demangle(name, NULL, NULL, NULL) : NULL;

    buf_printf(out, "%.*s", MAX_NAME_BYTES, readable ? readable : name);
    if (at.file && at.line > 0)
        buf_printf(out, " at %.*s:%d", MAX_NAME_BYTES, at.file, at.line);
}

void libdw_describe(Dwfl *session, Dwarf_Addr address, struct buf *out)
{
    Dwfl_Module *module = libdw.dwfl_addrmodule(session, address);
    struct inlined inlined = { 0 };
    struct position at = { 0 };
    Dwarf_Addr bias = 0, end = 0;
    Dwarf_Die unit;
    const char *module_name =
        libdw.dwfl_module_info(module, NULL, NULL, &end, NULL, NULL, NULL, NULL);

    if (!module || address >= end) {
        buf_printf(out, "?? (0x%" PRIx64 ")%c", address, 0);
        return;
    }
    Dwarf *dwarf = libdw.dwfl_module_getdwarf(module, &bias);

    if (dwarf && find_unit(dwarf, address - bias, &unit)) {
        at = position_of(&unit, address - bias);
        find_inlined(&unit, address - bias, 0, &inlined);
    }
    while (inlined.count--) {
        add_function(out, name_of(&inlined.calls[inlined.count]), at);
        buf_printf(out, " (inlined)%c", 0);
        at = call_site_of(&unit, &inlined.calls[inlined.count]);
    }
    add_function(out, libdw.dwfl_module_addrname(module, address), at);
    libdw.dwfl_module_getelf(module, &bias);
    buf_printf(out, " (%s+0x%" PRIx64 ")%c", module_name, address - bias, 0);
}
