/*
 * Another first process for a guest, named by SANDTAPE_GUEST_INIT. The job's command says what it
 * does in place of recording:
 *     root COMMAND...   runs it as the guest's root, with a disk on /run; passes its output on
 *     panic | hang | nonsense
 *     dawdle | mute | linger   never gets ready; falls silent; never gives its result
 * Run on the host, it boots a guest that runs `true` unrecorded: what a recorded one is held
 * against.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/mem.h"
#include "runner/microvm/guest.h"
#include "runner/microvm/guest_boot.h"
#include "runner/microvm/machine_peer.h"
#include "runner/microvm/plan.h"
#include "runner/microvm/session.h"

static void get_ready(struct uplink *u)
{
    struct frame f = { 0 };

    uplink_send(u, FRAME_READY, 0, span_of("{\"ebpf\":true,\"now_ns\":0,\"limits\":{}}"));
    while (f.type != FRAME_START)
        if (!uplink_next(u, &f))
            uplink_receive(u);
}

static void *beat(void *uplink)
{
    for (;; sleep(1))
        uplink_send(uplink, FRAME_HEARTBEAT, 0, WIRE_EMPTY);
    return NULL;
}

static int run_command(struct uplink *u, const struct backend_job *job, char *const *argv)
{
    posix_spawn_file_actions_t actions;
    char bytes[4096];
    int ends[2], status = 0;
    pid_t pid, reaped;

    if (pipe2(ends, O_CLOEXEC) < 0 || chdir(job->cwd) < 0)
        return 125;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    if (posix_spawnp(&pid, argv[0], &actions, NULL, argv, job->envp) != 0)
        return 127;
    close(ends[1]);
    for (ssize_t len; (len = read(ends[0], bytes, sizeof(bytes))) > 0;)
        uplink_send(u, FRAME_OUTPUT, STDOUT_FILENO, span_from(bytes, (size_t)len));
    while ((reaped = wait(&status)) > 0 && reaped != pid)
        continue;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void run_as_root(struct uplink *u, const struct backend_job *job)
{
    static const char *const links[][2] = { { "/proc/self/fd", "/dev/fd" },
                                            { "fd/0", "/dev/stdin" },
                                            { "fd/1", "/dev/stdout" },
                                            { "fd/2", "/dev/stderr" } };
    AUTO(buf_free) struct buf result = { 0 };
    struct run_end end = { .status = RUN_EXITED, .exit_code = 125 };
    pthread_t thread;
    bool settled = mount(getenv("SANDTAPE_SCRATCH"), "/run", NULL, MS_BIND, NULL) == 0;

    for (size_t i = 0; i < COUNT_OF(links); i++)
        settled &= symlink(links[i][0], links[i][1]) == 0;
    if (settled && pthread_create(&thread, NULL, beat, u) == 0)
        end.exit_code = run_command(u, job, job->argv + 1);
    claims_format_end(&end, &(struct job_ending){ 0 }, NULL, &result);
    uplink_send(u, FRAME_ENDED, 0, WIRE_EMPTY);
    uplink_send(u, FRAME_RESULT, 0, buf_span(&result));
}

static int be_guest(struct error *err)
{
    static struct order order;
    int port_fd = guest_boot(err);
    struct uplink *u = uplink_new(port_fd);

    if (port_fd < 0 || guest_take_order(u, &order, err) < 0)
        return -1;
    struct span act = span_of(order.job.argv[0]);

    if (span_is(act, "true") && run_command(u, &order.job, order.job.argv) != 0)
        return error_fail(err, EIO, "true failed");
    if (span_is(act, "dawdle"))
        beat(u);
    get_ready(u);
    if (span_is(act, "root"))
        run_as_root(u, &order.job);
    else
        uplink_send(u, FRAME_OUTPUT, STDOUT_FILENO, span_of("so far so good\n"));
    if (span_is(act, "nonsense"))
        dprintf(port_fd, "twas brillig, and the slithy toves");
    if (span_is(act, "linger"))
        uplink_send(u, FRAME_ENDED, 0, WIRE_EMPTY);
    while (span_is(act, "mute"))
        pause();
    /* A kernel panics when its first process ends. */
    if (span_is(act, "panic"))
        return error_fail(err, EIO, "last words of the guest");
    beat(u);
    return 0;
}

static int boot_bare(struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    AUTO(policy_free) struct policy policy;
    AUTO(mem_drop) char *here = getcwd(NULL, 0);
    AUTO(plan_free) struct plan plan = { .kernel = KERNEL_INIT };
    char *const argv[] = { "true", NULL }, *const envp[] = { "PATH=/usr/bin:/bin", NULL };

    policy_init(&policy);
    policy.allow_emulation = true;
    int rc = store_open(false, &store, err);

    if (rc < 0)
        return rc;
    const struct backend_job job = { .policy = &policy,
                                     .owner = store_owner(store),
                                     .workspace = here,
                                     .cwd = here,
                                     .argv = argv,
                                     .envp = envp,
                                     .stdio = { -1, -1, -1 } };
    struct machine_peer peer;
    struct session s = { .job = &plan.job, .peer = &peer.peer, .loop = loop_new() };
    struct machine *machine = NULL;

    if ((rc = plan_make(&job, &plan, err)) == 0 &&
        (rc = machine_start(&plan.machine, &machine, err)) == 0) {
        peer = machine_peer(machine, &plan.machine);
        if ((rc = session_boot(&s, err)) == 0 && s.phase != SESSION_READY)
            rc = error_fail(err, EIO, "%s", link_fault(s.link));
    }
    session_free(&s);
    loop_free(s.loop);
    machine_free(machine);
    return rc;
}

int main(void)
{
    struct error err = { 0 };
    int rc = getpid() == 1 ? be_guest(&err) : boot_bare(&err);

    if (rc < 0)
        fprintf(stderr, "%s\n", err.text);
    return rc < 0;
}
