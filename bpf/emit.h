/*
 * Builds records and sends them to the ring. Part of sensor.bpf.c.
 *
 * A function that is not static is verified once rather than at each call, which keeps loading
 * quick; it can take only numbers, so it is given the index of a draft and kernel addresses.
 */
#pragma once

#include "bpf/kernel.h"
#include "bpf/wire.h"

/* One for each program, since one program may interrupt another on the same CPU. */
enum draft_id {
    DRAFT_CALL,
    DRAFT_ANSWER, /* for the pieces that go ahead of a call's record */
    DRAFT_EXEC,
    DRAFT_CRASH,
    DRAFTS,
};

enum {
    TEXT_LIMIT = 2 * (WIRE_MAX_BASE + WIRE_PAGE) + 1024,
};

struct draft {
    struct wire_record record;
    char text[TEXT_LIMIT + WIRE_PAGE + 32];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, DRAFTS);
    __type(key, __u32);
    __type(value, struct draft);
} drafts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, WIRE_RING_BYTES);
} records SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, WIRE_PAGE);
} alarms SEC(".maps");

struct wire_state state;

static __always_inline int in_job(void)
{
    return state.cgroup_id && bpf_get_current_cgroup_id() == state.cgroup_id;
}

static __always_inline struct draft *draft_of(__u32 id)
{
    return bpf_map_lookup_elem(&drafts, &id);
}

/* The number of a task in one of the PID namespaces that it is in. */
static __always_inline __u32 number_at(struct pid *pid, __u64 level)
{
    /* The verifier of Linux 6.1 wants a bound. Namespaces nest 32 deep, which is well within it. */
    const __u64 offset_mask = 0xfff;
    __u64 offset = (level * bpf_core_type_size(struct upid)) & offset_mask;
    char *numbers = (char *)__builtin_preserve_access_index(&pid->numbers);
    __u32 number = 0;

    bpf_probe_read_kernel(&number, sizeof(number), numbers + offset);
    return number;
}

static __always_inline void stamp(struct wire_record *record, enum wire_type type)
{
    struct task_struct *task = bpf_get_current_task_btf();

    *record = (struct wire_record){ .time_ns = bpf_ktime_get_ns(), .type = type };
    record->pid = number_at(task->group_leader->thread_pid, task->thread_pid->level);
    record->tid = number_at(task->thread_pid, task->thread_pid->level - 1);
}

static __always_inline void send(void *record, __u64 size, int urgent)
{
    __u64 waiting = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);

    urgent |= waiting < WIRE_WAKE_BYTES && waiting + size + 16 >= WIRE_WAKE_BYTES;
    if (bpf_ringbuf_output(&records, record, size, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
        __sync_fetch_and_add(&state.lost, 1);
    if (waiting > WIRE_HIGH_WATER_BYTES && !state.alarmed) {
        state.alarmed = 1;
        bpf_ringbuf_output(&alarms, &waiting, sizeof(waiting), BPF_RB_FORCE_WAKEUP);
    }
}

__noinline int draft_start(__u32 id, __u32 type)
{
    struct draft *d = draft_of(id);

    if (d)
        stamp(&d->record, type);
    return 0;
}

__noinline int draft_send(__u32 id, int urgent)
{
    struct draft *d = draft_of(id);

    if (!d)
        return 0;
    __u64 size = d->record.size;

    if (size <= sizeof(d->text))
        send(d, sizeof(d->record) + size, urgent);
    return 0;
}

/* Where the next text goes, with a page of room; texts are added in the order of enum wire_text. */
static __always_inline char *text_end(struct draft *d)
{
    __u64 size = d->record.size;

    barrier_var(size);
    if (size > TEXT_LIMIT) {
        d->record.flags |= WIRE_CUT;
        return NULL;
    }
    return d->text + size;
}

static __always_inline void text_grow(struct draft *d, __u64 text, __u64 len)
{
    barrier_var(text);
    if (text < WIRE_TEXTS)
        d->record.lengths[text] += len;
    d->record.size += len;
}

/* Adds up to a page of the job's memory as TEXT_DATA. Returns 0 if it cannot be read. */
__noinline int add_data(__u32 id, __u64 address, __u64 len)
{
    struct draft *d = draft_of(id);
    char *at = d ? text_end(d) : NULL;

    if (!at || len > WIRE_PAGE || bpf_probe_read_user(at, len, (void *)address))
        return 0;
    text_grow(d, TEXT_DATA, len);
    return 1;
}

struct climb {
    struct draft *draft;
    struct dentry *dentry;
    struct mount *mount;
    struct dentry *mount_root;
    __u64 text;
    __u64 done;
};

static long climb_step(__u32 index, struct climb *c)
{
    struct dentry *dentry = c->dentry;
    struct mount *mount = c->mount;
    struct draft *d = c->draft;
    __u64 text = c->text;

    (void)index;
    if (dentry == c->mount_root) {
        struct mount *parent = BPF_CORE_READ(mount, mnt_parent);

        c->done = parent == mount;
        c->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        c->mount = parent;
        c->mount_root = BPF_CORE_READ(parent, mnt.mnt_root);
        return parent == mount;
    }
    char *at = text_end(d);

    barrier_var(text);
    if (!at || text >= WIRE_TEXTS || d->record.lengths[text] > WIRE_MAX_BASE - 256)
        return 1;
    long len = bpf_probe_read_kernel_str(at, 256, BPF_CORE_READ(dentry, d_name.name));
    struct dentry *parent = BPF_CORE_READ(dentry, d_parent);

    if (len <= 0)
        return 1;
    text_grow(d, text, len);
    /* A pipe or memfd is its own parent, below no mount's root. */
    c->done = parent == dentry;
    c->dentry = parent;
    return parent == dentry;
}

/* Adds the path of a `struct path`, and with `describe` fills in the record's file from it. */
__noinline int add_path(__u32 id, __u32 text, __u64 address, int describe)
{
    struct path *path = (struct path *)address;
    struct vfsmount *visible = BPF_CORE_READ(path, mnt);
    struct dentry *dentry = BPF_CORE_READ(path, dentry);
    struct draft *d = draft_of(id);

    if (!d || !dentry)
        return 0;
    struct climb c = {
        .draft = d,
        .dentry = dentry,
        .mount = (void *)((char *)visible - bpf_core_field_offset(struct mount, mnt)),
        .mount_root = BPF_CORE_READ(visible, mnt_root),
        .text = text,
    };

    if (describe) {
        struct inode *inode = BPF_CORE_READ(dentry, d_inode);

        d->record.file.token = (__u64)inode;
        d->record.file.inode = BPF_CORE_READ(inode, i_ino);
        d->record.file.size = BPF_CORE_READ(inode, i_size);
        d->record.file.mode = BPF_CORE_READ(inode, i_mode);
        if (dentry != c.mount_root && !BPF_CORE_READ(dentry, d_hash.pprev))
            d->record.flags |= WIRE_UNLINKED;
    }
    bpf_loop(WIRE_MAX_BASE, climb_step, &c, 0);
    if (!c.done)
        d->record.flags |= WIRE_CUT;
    return 0;
}

static __always_inline struct file *file_at(__u32 fd)
{
    struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
    struct file *file = NULL;

    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof(file), (char *)table->fd + fd * 8ULL);
    return file;
}

static __always_inline __u64 path_of(struct file *file)
{
    return (__u64)file + bpf_core_field_offset(struct file, f_path);
}

/* Adds the path behind a descriptor, or the working folder. */
__noinline int add_descriptor(__u32 id, __u32 text, int fd)
{
    struct draft *d = draft_of(id);

    if (!d)
        return 0;
    if (fd == AT_FDCWD) {
        struct task_struct *task = (void *)bpf_get_current_task();
        __u64 fs = (__u64)BPF_CORE_READ(task, fs);

        return add_path(id, text, fs + bpf_core_field_offset(struct fs_struct, pwd), 0);
    }
    struct file *file = file_at(fd);

    if (!file)
        return 0;
    __u32 mode = BPF_CORE_READ(file, f_mode);

    if (text == TEXT_BASE)
        d->record.flags |=
            (mode & FMODE_WRITE ? WIRE_WRITABLE : 0) | (mode & FMODE_CREATED ? WIRE_CREATED : 0);
    return add_path(id, text, path_of(file), text == TEXT_BASE);
}

static __always_inline long read_string(char *to, __u32 size, __u64 address)
{
    if ((__s64)address < 0)
        return bpf_probe_read_kernel_str(to, size, (void *)address);
    return bpf_probe_read_user_str(to, size, (void *)address);
}

__noinline int add_string(__u32 id, __u32 text, __u64 address)
{
    struct draft *d = draft_of(id);
    char *at = d ? text_end(d) : NULL;

    if (!at || !address)
        return 0;
    long len = read_string(at, WIRE_PAGE, address);

    if (len > 0)
        text_grow(d, text, len - 1);
    else
        d->record.flags |= WIRE_CUT;
    return 0;
}

/* The length of a prefix that names a descriptor, with that descriptor in the upper half. */
__noinline long descriptor_prefix(__u32 id)
{
    struct draft *d = draft_of(id);
    int fd = 0;

    if (!d)
        return 0;
    long len = call_descriptor_prefix(d->text + TEXT_LIMIT + WIRE_PAGE, &fd);

    return len ? len | (long)((__u64)fd << 32) : 0;
}

/* Adds a base and a name: the texts `text` and `text + 1`. */
__noinline int add_object(__u32 id, __u32 text, int fd, __u64 name)
{
    struct draft *d = draft_of(id);

    if (!d)
        return 0;
    char *head = d->text + TEXT_LIMIT + WIRE_PAGE;

    head[0] = '\0';
    if (name)
        read_string(head, 32, name);
    if (head[0] != '/') {
        add_descriptor(id, text, fd);
    } else {
        long prefix = descriptor_prefix(id);

        if (prefix) {
            add_descriptor(id, text, (int)(prefix >> 32));
            name += prefix & 31;
            d->record.flags |= text == TEXT_BASE ? WIRE_RELATIVE : WIRE_RELATIVE2;
        }
    }
    return add_string(id, text + 1, name);
}

struct copy {
    __u64 draft, start, size;
};

/* A page that cannot be read is left out, and the recorder sees the hole. */
static long send_page(__u32 index, struct copy *c)
{
    __u64 offset = (__u64)index * WIRE_PAGE, left = c->size - offset;
    struct draft *d = draft_of(c->draft);

    if (!d)
        return 1;
    draft_start(c->draft, WIRE_PIECE);
    d->record.args[0] = offset;
    if (add_data(c->draft, c->start + offset, left < WIRE_PAGE ? left : WIRE_PAGE))
        draft_send(c->draft, 0);
    return 0;
}

__noinline int send_pieces(__u32 id, __u64 start, __u64 size)
{
    struct copy c = { id, start, size };

    bpf_loop((size + WIRE_PAGE - 1) / WIRE_PAGE, send_page, &c, 0);
    return 0;
}
