/*
 * Walks a copied stack by the call frame information of the mapped files. All of them are
 * untrusted, which is why this is a process of its own. It exits without freeing anything.
 */
#include "recorder/inspect_unwind.h"

#include <gelf.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "recorder/inspect_libdw.h"

enum {
    THREAD = 1, /* libdw wants a number for it */
    PAGE_BYTES = 4096,
    MAX_FRAMES = 64,
    MAX_STEPS = 100000,
};

struct unwinder {
    struct unwind_request request;
    struct unwind_module *modules;
    struct span stack;
    Dwfl *session;
    Dwarf_Addr last_address;
    size_t steps, frames, repeats;
};

static void say(const char *text)
{
    io_write_all(STDOUT_FILENO, text, strlen(text) + 1);
}

static _Noreturn void fail(const char *reason)
{
    say(mem_printf("(no backtrace: %s)", reason));
    _exit(0);
}

static pid_t next_thread(Dwfl *session, void *context, void **thread_context)
{
    (void)session;
    if (*thread_context)
        return 0;
    *thread_context = context;
    return THREAD;
}

static bool read_stack(Dwfl *session, Dwarf_Addr address, Dwarf_Word *out, void *context)
{
    const struct unwinder *u = context;
    struct span rest = u->stack, skipped;

    (void)session;
    return span_take(&rest, address - u->request.stack_start, &skipped) &&
           span_read(&rest, out, sizeof(*out));
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct unwinder *u = context;

    return libdw.dwfl_thread_state_registers(thread, 0, UNWIND_REGISTERS, u->request.registers);
}

/* libdw asks again for the files that a debug file names; those are never opened. */
static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                           const char *file, const char *link, GElf_Word crc, char **found_name)
{
    struct unwind_module *m = *context;

    (void)module, (void)name, (void)base, (void)file, (void)link, (void)crc, (void)found_name;
    return m ? fd_take(&m->debug_fd) : -1;
}

/* How far the file was moved from its own addresses, going by the segment that is mapped. */
static bool find_bias(const struct unwind_module *m, Dwarf_Addr *bias)
{
    Elf *elf = elf_begin(m->fd, ELF_C_READ_MMAP, NULL);
    GElf_Phdr segment;
    bool found = false;

    for (int i = 0; elf && !found && gelf_getphdr(elf, i, &segment); i++) {
        found = segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
                m->offset >= segment.p_offset / PAGE_BYTES * PAGE_BYTES &&
                m->offset < segment.p_offset + segment.p_filesz;
        *bias = m->start - m->offset - (segment.p_vaddr - segment.p_offset);
    }
    elf_end(elf);
    return found;
}

static void report_modules(struct unwinder *u)
{
    Dwarf_Addr *biases = mem_alloc(u->request.module_count * sizeof(*biases));

    for (size_t i = 0; i < u->request.module_count; i++) {
        struct unwind_module *m = &u->modules[i];
        void **context = NULL;

        m->name[sizeof(m->name) - 1] = '\0';
        bool usable = find_bias(m, &biases[i]);

        /* A file may have several executable mappings, and libdw forgets one that it gets twice. */
        for (size_t earlier = 0; earlier < i && usable; earlier++)
            usable = biases[earlier] != biases[i] || strcmp(u->modules[earlier].name, m->name) != 0;
        Dwfl_Module *module =
            usable ? libdw.dwfl_report_elf(u->session, m->name, m->name, m->fd, biases[i], true)
                   : NULL;

        if (module && libdw.dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL))
            *context = m;
    }
    free(biases);
    libdw.dwfl_report_end(u->session, NULL, NULL);
}

static bool is_mapped(const struct unwinder *u, Dwarf_Addr address)
{
    Dwfl_Module *module = libdw.dwfl_addrmodule(u->session, address);
    Dwarf_Addr end = 0;

    libdw.dwfl_module_info(module, NULL, NULL, &end, NULL, NULL, NULL, NULL);
    return address < end;
}

static void say_repeats(struct unwinder *u)
{
    if (u->repeats)
        say(mem_printf("(the same call %zu more time%s)", u->repeats, u->repeats > 1 ? "s" : ""));
    u->repeats = 0;
}

static void say_frame(struct unwinder *u, Dwarf_Addr address)
{
    AUTO(buf_free) struct buf text = { 0 };

    say_repeats(u);
    libdw_describe(u->session, address, &text);
    io_write_all(STDOUT_FILENO, text.data, text.len);
    u->last_address = address;
    u->frames++;
}

static int on_frame(Dwfl_Frame *frame, void *context)
{
    struct unwinder *u = context;
    Dwarf_Addr address;
    bool exact;

    if (!libdw.dwfl_frame_pc(frame, &address, &exact))
        return DWARF_CB_ABORT;
    /* A return address lies just past its call, maybe in the next line or function. */
    address -= !exact;
    if (++u->steps > MAX_STEPS || u->frames == MAX_FRAMES) {
        say_repeats(u);
        say("(more frames follow)");
        return DWARF_CB_ABORT;
    }
    if (u->frames && address == u->last_address)
        u->repeats++;
    else
        say_frame(u, address);
    return DWARF_CB_OK;
}

/* After a call through a bad pointer there is no frame yet, and the caller is on top of the stack.
 */
static void step_out_of_nowhere(struct unwinder *u)
{
    uint64_t *registers = u->request.registers;
    Dwarf_Word caller;

    if (is_mapped(u, registers[UNWIND_PC]) || !read_stack(NULL, registers[UNWIND_SP], &caller, u) ||
        !is_mapped(u, caller))
        return;
    say_frame(u, registers[UNWIND_PC]);
    registers[UNWIND_PC] = caller - 1;
    registers[UNWIND_SP] += sizeof(caller);
}

static bool read_request(struct unwinder *u)
{
    struct buf input = { 0 };
    struct span modules;

    if (io_read_all(STDIN_FILENO, 2 * (size_t)UNWIND_MAX_STACK_BYTES, &input) < 0)
        return false;
    u->stack = buf_span(&input);
    if (!span_read(&u->stack, &u->request, sizeof(u->request)) ||
        u->request.module_count > UNWIND_MAX_MODULES ||
        !span_take(&u->stack, u->request.module_count * sizeof(*u->modules), &modules))
        return false;
    u->modules = (void *)mem_dup(modules.data, modules.len);
    return true;
}

_Noreturn void unwind_main(void)
{
    static const Dwfl_Callbacks files = { .find_debuginfo = find_debug_file };
    static const Dwfl_Thread_Callbacks memory = { .next_thread = next_thread,
                                                  .memory_read = read_stack,
                                                  .set_initial_registers = set_registers };
    struct unwinder u = { 0 };
    struct error err = { 0 };

    if (libdw_load(&err) < 0 || unwind_confine(&err) < 0)
        fail(err.text);
    elf_version(EV_CURRENT);
    if (!read_request(&u) || !(u.session = libdw.dwfl_begin(&files)))
        fail("the request cannot be read");
    report_modules(&u);
    step_out_of_nowhere(&u);
    if (libdw.dwfl_attach_state(u.session, NULL, THREAD, &memory, &u))
        libdw.dwfl_getthread_frames(u.session, THREAD, on_frame, &u);
    say_repeats(&u);
    if (u.frames == 0)
        say_frame(&u, u.request.registers[UNWIND_PC]);
    _exit(0);
}
