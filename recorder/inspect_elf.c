/* Reads program headers and notes through libelf, with every size capped first. */
#include "recorder/inspect_elf.h"

#include <gelf.h>
#include <pthread.h>

#include "base/cleanup.h"
#include "base/mem.h"

enum {
    MAX_SEGMENTS = 1024,
    MAX_NOTE_SEGMENTS = 16,
    MAX_NOTE_BYTES = 64 * 1024,
};

DEFINE_DROP(elf_drop, Elf *, elf_end)

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

/*
 * With no section count in the header, libelf takes one from the file, where it can be billions,
 * and allocates for each. No linker writes a program like that.
 */
static bool has_extended_sections(const Elf64_Ehdr *header)
{
    Elf32_Ehdr narrow;

    memcpy(&narrow, header, sizeof(narrow));
    if (header->e_ident[EI_CLASS] == ELFCLASS32)
        return narrow.e_shnum == 0 && narrow.e_shoff != 0;
    return header->e_shnum == 0 && header->e_shoff != 0;
}

static void read_build_id(Elf *elf, const GElf_Phdr *segment, struct elf_facts *out)
{
    Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)segment->p_offset,
                                           MIN(segment->p_filesz, MAX_NOTE_BYTES),
                                           segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    size_t at = 0, name_at, id_at;
    GElf_Nhdr note;

    while (notes && (at = gelf_getnote(notes, at, &note, &name_at, &id_at)) > 0) {
        const char *bytes = notes->d_buf;

        if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= BUILD_ID_MAX_BYTES &&
            span_equal(span_from(bytes + name_at, note.n_namesz), span_from("GNU", 4))) {
            hex_encode(bytes + id_at, note.n_descsz, out->build_id);
            return;
        }
    }
}

static void read_interpreter(int fd, const GElf_Phdr *segment, struct elf_facts *out)
{
    ssize_t len = pread(fd, out->interpreter, MIN(segment->p_filesz, INTERPRETER_MAX_BYTES),
                        (off_t)segment->p_offset);

    out->interpreter[MAX(len, 0)] = '\0';
}

bool inspect_elf(int fd, struct elf_facts *out)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    Elf64_Ehdr raw = { 0 };
    GElf_Ehdr header;
    GElf_Phdr segment;

    out->build_id[0] = out->interpreter[0] = '\0';
    if (pread(fd, &raw, sizeof(raw), 0) < (ssize_t)sizeof(Elf32_Ehdr) ||
        memcmp(raw.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (has_extended_sections(&raw))
        return raw.e_type == ET_EXEC || raw.e_type == ET_DYN;
    pthread_once(&started, start_libelf);
    AUTO(elf_drop) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

    if (!elf || !gelf_getehdr(elf, &header) ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return false;
    int count = header.e_phnum <= MAX_SEGMENTS ? header.e_phnum : 0;

    for (int i = 0, notes = 0; i < count && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_INTERP && !out->interpreter[0])
            read_interpreter(fd, &segment, out);
        else if (segment.p_type == PT_NOTE && !out->build_id[0] && notes++ < MAX_NOTE_SEGMENTS)
            read_build_id(elf, &segment, out);
    }
    return true;
}
