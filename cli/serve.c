/* sandtape serve, and the hidden commands behind each of its jobs. */
#include "broker/serve.h"

#include <fcntl.h>

#include "broker/worker.h"
#include "cli/command.h"
#include "runner/pod/worker.h"

static const char *key_of(const char *flag)
{
    return strcmp(flag, "worker-image") == 0 ? "image" : flag;
}

static int read_config(const struct cli_args *args, struct broker_config *config, struct error *err)
{
    const char *file = cli_value(args, "config");
    int rc = file ? broker_config_load(config, file, err) : 0;

    if (rc < 0)
        return rc;
    if (cli_has(args, "listen"))
        strlist_free(&config->listen);
    for (const struct cli_flag *flag = args->flags; flag < args->flags + args->flag_count; flag++)
        if (flag->value && strcmp(flag->name, "config") != 0 &&
            broker_config_set(config, key_of(flag->name), flag->value, err) < 0)
            return CLI_WRONG_USAGE;
    return broker_config_validate(config, err);
}

static int serve(const struct cli_args *args, struct error *err)
{
    AUTO(broker_config_free) struct broker_config config = { 0 };
    AUTO(store_drop) struct store *store = NULL;
    AUTO(buf_free) struct buf text = { 0 };

    broker_config_init(&config);
    int rc = read_config(args, &config, err);

    if (rc < 0)
        return rc;
    if (cli_has(args, "check")) {
        broker_config_format(&config, &text);
        fputs(buf_text(&text), stdout);
        return 0;
    }
    /* A closed standard stream would be taken by the next file, and the log written into it. */
    for (int fd = 0; fd >= 0 && fd <= STDERR_FILENO;)
        if ((fd = open("/dev/null", O_RDWR)) > STDERR_FILENO)
            close(fd);
    rc = store_open(true, &store, err);
    return rc < 0 ? rc : broker_serve(store, &config, err);
}

static const struct cli_option options[] = {
    { "config", "FILE", "read settings from this INI file; flags override it", 0 },
    { "listen", "ADDRESS", "HOST:PORT or unix:PATH; by default " BROKER_DEFAULT_ADDRESS, 0 },
    { "tls-certificate", "FILE", "a PEM chain; needed for any address but loopback", 0 },
    { "tls-key", "FILE", "its PEM key", 0 },
    { "workers", "N", "jobs at once; by default two for each processor", 0 },
    { "worker-image", "NAME", "with the Kubernetes launcher: the image of its pods", 0 },
    { "worker-address", "HOST:PORT", "with the Kubernetes launcher: where pods reach this broker",
      0 },
    { "check", NULL, "print the settings that would hold, and exit", 0 },
    { 0 },
};

static const struct cli_command serve_command = {
    .name = "serve",
    .usage = "[--config FILE] [--listen ADDRESS]",
    .summary = "Run jobs for tenants over HTTP",
    .details =
        "Tenants, tokens and runtimes are in the store, and can be changed while it runs.\n"
        "GET /openapi.json describes the routes.\n"
        "\n"
        "Example:\n"
        "  sandtape tenant add acme\n"
        "  sandtape runtime add python --file main.py --grant acme -- python3 main.py\n"
        "  token=$(sandtape token create acme alice)\n"
        "  sandtape serve &\n"
        "  curl -H \"Authorization: Bearer $token\" '" BROKER_DEFAULT_ADDRESS "/jobs?wait=60' \\\n"
        "      -d '{\"runtime\": \"python\", \"code\": \"print(6 * 7)\"}'\n",
    .group = GROUP_SERVE,
    .options = options,
    .run = serve,
};
CLI_COMMAND(serve_command);

static int serve_job(const struct cli_args *args, struct error *err)
{
    (void)args;
    return worker_main(err);
}

static const struct cli_command serve_job_command = {
    .name = WORKER_COMMAND,
    .usage = "",
    .summary = "Carry out one job of the broker; `serve` starts this by itself",
    .group = GROUP_HIDDEN,
    .run = serve_job,
};
CLI_COMMAND(serve_job_command);

static int serve_pod(const struct cli_args *args, struct error *err)
{
    (void)args;
    return pod_main(err);
}

static const struct cli_command serve_pod_command = {
    .name = POD_COMMAND,
    .usage = "",
    .summary = "Carry out one run in a pod; the Jobs that `serve` makes start this",
    .group = GROUP_HIDDEN,
    .run = serve_pod,
};
CLI_COMMAND(serve_pod_command);
