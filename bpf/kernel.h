/* The few kernel types that the sensor reads. libbpf finds each field in the running kernel. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum {
    AT_FDCWD = -100,
    S_IFMT = 0170000,
    S_IFSOCK = 0140000,
    S_IFREG = 0100000,
    S_IFCHR = 0020000,
    URANDOM_DEVICE = 1 << 20 | 9, /* /dev/random is one less */
    SYSFS_MAGIC = 0x62656572,
    CGROUP_SUPER_MAGIC = 0x27e0eb,
    CGROUP2_SUPER_MAGIC = 0x63677270,
    AT_RANDOM = 25,
    FMODE_WRITE = 0x2,
    FMODE_CREATED = 0x100000,
    PROC_SUPER_MAGIC = 0x9fa0,
    TS_COMPAT = 0x2,
    SIGNAL_GROUP_EXIT = 0x4,
    PROT_EXEC = 0x4,
    MAP_ANONYMOUS = 0x20,
    AF_UNIX = 1,
    AF_INET = 2,
    AF_INET6 = 10,
    TCP_SYN_SENT = 2,
    TCP_CLOSE = 7,
    ECONNABORTED = 103,
    ECONNRESET = 104,
    EINPROGRESS = 115,
    EPIPE = 32,
    ERESTARTSYS = 512,
    ERESTART_RESTARTBLOCK = 516,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, sp;
};

typedef struct {
    int counter;
} atomic_t;

struct super_block {
    unsigned long s_magic;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    __u32 i_rdev;
    long long i_size;
    atomic_t i_writecount;
};

struct qstr {
    const unsigned char *name;
};

struct hlist_bl_node {
    struct hlist_bl_node **pprev;
};

struct dentry {
    struct hlist_bl_node d_hash;
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    unsigned int f_mode;
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    int umask;
    struct path root;
    struct path pwd;
};

struct upid {
    int nr;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct percpu_counter {
    long long count;
};

/* Only kernels before 6.2 have this type. */
struct mm_rss_stat {
    long unused;
};

struct mm_struct {
    unsigned long hiwater_rss;
    unsigned long start_code, arg_start, arg_end;
    struct percpu_counter rss_stat[4];
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_pgoff;
};

struct signal_struct {
    int group_exit_code;
    unsigned int flags;
    unsigned long maxrss;
};

struct thread_info {
    __u32 status;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct task_io_accounting {
    __u64 rchar, wchar;
};

struct task_struct {
    struct thread_info thread_info;
    struct sched_entity se;
    struct mm_struct *mm;
    int exit_code;
    int pid, tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct fs_struct *fs;
    struct files_struct *files;
    struct signal_struct *signal;
    struct task_io_accounting ioac;
};

struct linux_binprm {
    struct file *file;
    int argc, envc;
    const char *filename;
    const char *interp;
};

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct in6_addr {
    union {
        __u8 u6_addr8[16];
    } in6_u;
};

struct sock_common {
    __u32 skc_rcv_saddr;
    __u16 skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    struct in6_addr skc_v6_rcv_saddr;
};

struct sock {
    struct sock_common __sk_common;
    __u16 sk_protocol;
    int sk_err;
};

struct socket {
    struct sock *sk;
};

#pragma clang attribute pop
