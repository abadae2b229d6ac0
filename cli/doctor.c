/* sandtape doctor: what this host supports. */
#include "runner/namespace/doctor.h"

#include "base/cleanup.h"
#include "cli/command.h"
#include "cli/print.h"

enum {
    TITLE_WIDTH = 17
};

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static void print_advice(const json_t *check, const char *label, const char *key)
{
    printf("    %s%-*s%s%s\n", print_color(stdout, COLOR_DIM), TITLE_WIDTH - 2, label,
           print_color(stdout, COLOR_NONE), text_of(check, key));
}

static void print_check(const json_t *check)
{
    bool available = flag_of(check, "available");
    enum color missing = flag_of(check, "required") ? COLOR_RED : COLOR_YELLOW;

    printf("%s%s %-*s%s%s\n", print_color(stdout, available ? COLOR_GREEN : missing),
           available ? print_symbol("✓", "+") : print_symbol("✗", "-"), TITLE_WIDTH,
           text_of(check, "title"), print_color(stdout, COLOR_NONE), text_of(check, "detail"));
    if (!available) {
        print_advice(check, "without it", "cost");
        print_advice(check, "remedy", "remedy");
    }
}

static void print_report(const json_t *report)
{
    const json_t *check;
    size_t i;

    printf("Linux %s, %s%s\n\n", text_of(report, "kernel"),
           flag_of(report, "privileged") ? "as root" : "without privilege",
           flag_of(report, "container") ? ", in a container" : "");
    json_array_foreach(json_object_get(report, "checks"), i, check) print_check(check);
    printf("\n%s", print_color(stdout, COLOR_BOLD));
    if (flag_of(report, "ready"))
        printf("Jobs can run here, recorded by the %s sensor.", text_of(report, "sensor"));
    else
        printf("Jobs cannot run here: sandtape never runs one unconfined.");
    printf("%s\n", print_color(stdout, COLOR_NONE));
}

static int run_doctor(const struct cli_args *args, struct error *err)
{
    if (cli_has(args, "apparmor-profile")) {
        AUTO(buf_free) struct buf profile = { 0 };
        int rc = doctor_apparmor_profile(&profile, err);

        fputs(buf_text(&profile), stdout);
        return rc;
    }
    json_auto_t *report = doctor_examine();

    if (cli_has(args, "json"))
        print_json(report, true);
    else
        print_report(report);
    return flag_of(report, "ready") ? 0 : 1;
}

static const struct cli_option options[] = {
    { "json", NULL, "Print one JSON object", 0 },
    { "apparmor-profile", NULL, "Print the AppArmor profile that Ubuntu 24.04 needs", 0 },
    { 0 },
};

static const struct cli_command doctor = {
    .name = "doctor",
    .usage = "[--json]",
    .summary = "Try what this host supports, and say how to get the rest",
    .details = "Exits 0 if a job can run here, and 1 if not. The answer is for the user who asks:\n"
               "`sudo sandtape doctor` shows what sudo would add.",
    .group = GROUP_RECORD,
    .options = options,
    .run = run_doctor,
};
CLI_COMMAND(doctor);
