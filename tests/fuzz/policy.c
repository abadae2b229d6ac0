/* What people type: policies, host patterns, amounts, and the broker's and Git's settings. */
#include "runner/policy/policy.h"
#include "base/units.h"
#include "broker/config.h"
#include "runner/namespace/view.h"
#include "runner/policy/compare.h"
#include "runner/policy/network.h"
#include "tests/fuzz/fuzz.h"

/* The first part is a policy, and the second the target of a request. */
static bool run_policy(struct span input)
{
    AUTO(policy_free) struct policy first = { 0 };
    AUTO(policy_free) struct policy second = { 0 };
    AUTO(buf_free) struct buf once = { 0 };
    AUTO(buf_free) struct buf twice = { 0 };
    struct error refusal = { 0 };

    policy_init(&first);
    policy_init(&second);
    if (policy_parse(&first, fuzz_part(&input), "policy", &refusal) < 0) {
        REQUIRE(span_starts(span_of(refusal.text), "policy:"));
        return false;
    }
    policy_format(&first, &once);
    REQUIRE_OK(policy_parse(&second, buf_span(&once), "canonical", &err));
    policy_format(&second, &twice);
    REQUIRE(span_equal(buf_span(&once), buf_span(&twice)));
    REQUIRE(network_decide_request(first.network, "api.test", 443, "GET", input).allowed ==
            network_decide_request(second.network, "api.test", 443, "GET", input).allowed);
    policy_excess(&first, &second);
    policy_validate(&first, &refusal);
    return true;
}

static void prepare_policy(void)
{
    SEED("\xef\xbb\xbf; limits\r\n[Limits]\r\ntimeout = 1h30m\r\nmemory: 1.5g\r\ncpus = 0.5\r\n"
         "pids = 64 ; few\r\ndisk = none\r\noutput = default\r\nupload_budget = 1M\r\n");
    SEED("[sandbox]\nisolation = microvm\nallow-emulation = yes\nuser = root\nimage = debian:12\n"
         "[paths]\nworkspace = /work\nread = /opt/a, \"/opt/b c\"\n  data\nhide = ~/.ssh\n"
         "[environment]\nenv = A=\"b c\", HOME\n  C=d\n[programs]\nno-exec = curl /bin/nc\n"
         "[secrets]\nsecret = KEY@api.test:443\n[recording]\nrecord = audit\nno-content = *.pem\n");
    SEED("[network]\nallow = *.test:80-90, 10.0.0.0/8:5432, [2001:db8::1]:443\ndeny = b.test\n"
         "private = 10.1.0.0/16\nca = root.pem\nproxy = http://proxy.test:3128\n"
         "[host api.test:443]\nallow = GET POST /a/*/c*\ndeny = /a/closed\nbodies = hash\n"
         "[host c.test]\ntls = passthrough" FUZZ_BREAK "/a/%62/../b//c;d?e");
    SEED("\xff\xfe[\0l\0i\0m\0i\0t\0s\0]\0");
}

FUZZ_TARGET(policy, 1000);

static bool run_host_pattern(struct span input)
{
    AUTO(mem_drop) char *text = mem_dup(input.data, input.len);
    AUTO(buf_free) struct buf written = { 0 };
    struct host_pattern first, second;
    char host[HOST_SIZE], again[HOST_SIZE];
    uint16_t port, port_again;

    if (host_parse_authority(input, host, &port)) {
        host_format_authority(host, port, &written);
        REQUIRE(host_parse_authority(buf_span(&written), again, &port_again));
        REQUIRE(strcmp(host, again) == 0 && port == port_again);
        buf_clear(&written);
    }
    if (host_pattern_parse(text, &first, &(struct error){ 0 }) < 0)
        return false;
    host_pattern_format(&first, &written);
    REQUIRE_OK(host_pattern_parse(written.data, &second, &err));
    REQUIRE(host_pattern_equal(&first, &second));
    REQUIRE(first.kind != PATTERN_NAME || host_pattern_matches(&first, first.name, 0));
    return true;
}

static void prepare_host_pattern(void)
{
    SEED("Api.Example.Test.:443");
    SEED("*.test:8000-8010");
    SEED("192.0.2.0/24:53");
    SEED("[2001:db8::1]:80");
    SEED("::ffff:192.0.2.0/120");
}

FUZZ_TARGET(host_pattern, 3000);

static bool run_amounts(struct span input)
{
    AUTO(mem_drop) char *text = mem_dup(input.data, input.len);
    struct error refusal = { 0 };
    uint64_t bytes;
    int64_t number, again;
    int taken = 0;

    if (parse_size(text, &bytes, &refusal) == 0 && ++taken)
        REQUIRE(format_size(bytes).text[0] != '-');
    if (parse_duration(text, &number, &refusal) == 0 && ++taken)
        REQUIRE(number >= 0 && format_duration(number).text[0] != '-');
    if (parse_integer(text, -5, 1000, &number, &refusal) == 0 && ++taken)
        REQUIRE(number >= -5 && number <= 1000);
    if (parse_time(text, INT64_C(1) << 60, &number, &refusal) == 0 && ++taken && number >= 0)
        REQUIRE(parse_time(format_time(number).text, 0, &again, NULL) == 0 && again == number);
    return taken > 0;
}

static void prepare_amounts(void)
{
    SEED(" 1.5 GiB");
    SEED("1h30m2.5s");
    SEED("+1000");
    SEED("2026-12-25T03:17:35.25+01:00");
    SEED("2026-12-25 14:30");
}

FUZZ_TARGET(amounts, 3000);

static int load_config(struct broker_config *c, struct span text, struct error *err)
{
    AUTO(fd_drop) int fd = fuzz_memfd(text);
    AUTO(mem_drop) char *path = mem_printf("/proc/self/fd/%d", fd);

    broker_config_init(c);
    return broker_config_load(c, path, err);
}

static bool run_broker_config(struct span input)
{
    AUTO(broker_config_free) struct broker_config first = { 0 };
    AUTO(broker_config_free) struct broker_config second = { 0 };
    AUTO(buf_free) struct buf once = { 0 };
    AUTO(buf_free) struct buf twice = { 0 };
    struct error refusal = { 0 };

    if (load_config(&first, input, &refusal) < 0 || broker_config_validate(&first, &refusal) < 0)
        return false;
    broker_config_format(&first, &once);
    REQUIRE_OK(load_config(&second, buf_span(&once), &err));
    broker_config_format(&second, &twice);
    REQUIRE(span_equal(buf_span(&once), buf_span(&twice)));
    return true;
}

static void prepare_broker_config(void)
{
    AUTO(broker_config_free) struct broker_config defaults = { 0 };
    AUTO(buf_free) struct buf text = { 0 };

    broker_config_init(&defaults);
    broker_config_format(&defaults, &text);
    fuzz_seed(buf_span(&text));
    SEED("[Server]\r\nlisten = [::1]:1, \"unix:/a b\"\r\n  b:2\r\ntls_key = k.pem\r\n"
         "tls-certificate: \"c;.pem\" ; chain\r\n");
}

FUZZ_TARGET(broker_config, 1000);

/* The parts are ~/.gitconfig and ~/more. */
static bool run_git_settings(struct span input)
{
    AUTO(fd_drop) int home_fd = fuzz_fresh_folder("home");
    AUTO(mem_drop) char *home = mem_printf("%s/home", fuzz_scratch());
    AUTO(view_free)
    struct view view = { .root_fd = -1,
                         .workspace = mem_strdup("/work"),
                         .home = mem_strdup("/home/job") };

    /* An include is to name no file of this machine. */
    for (size_t i = 0; i < input.len; i++)
        if (input.data[i] == '/' && (i == 0 || input.data[i - 1] != '~'))
            return false;
    fuzz_put_file(home_fd, ".gitconfig", fuzz_part(&input));
    fuzz_put_file(home_fd, "more", input);
    gitconfig_add(&view, home);
    for (size_t i = 0; i < view.addition_count; i++)
        if (span_ends(span_of(view.additions[i].path), "/.gitconfig"))
            REQUIRE(!fuzz_contains(buf_span(&view.additions[i].content), "[credential]\n\t"));
    return view.addition_count > 0;
}

static void prepare_git_settings(void)
{
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("GIT_CONFIG_GLOBAL");
    SEED("[user]\r\n\tname = A\r\n[credential] helper = x\n[include]\npath = ~/more\n"
         "[includeIf \"gitdir:w*\"]\npath = \"more\"\n[core]\nexcludesFile = more" FUZZ_BREAK
         "[pull]\nrebase\n[user] email = a\\\n b\n");
}

FUZZ_TARGET(git_settings, 500);
