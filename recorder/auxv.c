/* Walks a new program's stack: argc, the arguments, the environment, the auxiliary vector. */
#include "recorder/auxv.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "recorder/tracee.h"

enum {
    MAX_STACK_WORDS = 1 << 21, /* more pointers than the kernel lets a program have */
};

/* Reads the words of the new program's stack one after another. */
struct stack_reader {
    pid_t tid;
    uint64_t address; /* of the next word */
    uint64_t page[WIRE_PAGE / 8];
    bool loaded;
};

static uint64_t next_word(struct stack_reader *s)
{
    size_t offset = s->address % WIRE_PAGE;

    if ((!s->loaded || offset == 0) &&
        !tracee_read_memory(s->tid, s->address, &s->page[offset / 8], WIRE_PAGE - offset))
        memset(s->page, 0, sizeof(s->page));
    s->loaded = true;
    s->address += 8;
    return s->page[offset / 8];
}

bool auxv_hide_vdso(pid_t tid, uint64_t *random_address)
{
    struct stack_reader stack;
    bool hidden = true;

    stack.tid = tid;
    stack.loaded = false;
    stack.address = (uint64_t)ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user, regs.rsp), 0);
    for (uint64_t left = next_word(&stack) % MAX_STACK_WORDS + 1; left > 0; left--)
        next_word(&stack);
    while (next_word(&stack))
        ;
    *random_address = 0;
    for (uint64_t type; (type = next_word(&stack)) != AT_NULL;) {
        uint64_t value = next_word(&stack);

        if (type == AT_RANDOM)
            *random_address = value;
        if (type == AT_SYSINFO_EHDR)
            hidden = ptrace(PTRACE_POKEDATA, tid, stack.address - 16, AT_IGNORE) == 0;
    }
    return hidden && *random_address;
}
