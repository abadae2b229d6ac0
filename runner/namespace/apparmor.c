/* The AppArmor profile, built in so that it can be printed for wherever the binary lies. */
#include "base/cleanup.h"
#include "runner/namespace/doctor.h"

#define USUAL_PATH "/usr/local/bin/sandtape"

__asm__(".pushsection .rodata\n"
        "apparmor_profile: .incbin \"runner/namespace/sandtape.apparmor\"\n"
        ".byte 0\n"
        ".popsection");
extern const char apparmor_profile[] __attribute__((visibility("hidden")));

int doctor_apparmor_profile(struct buf *out, struct error *err)
{
    AUTO(mem_drop) char *self = realpath("/proc/self/exe", NULL);
    const char *mark = strstr(apparmor_profile, USUAL_PATH);

    if (!self)
        return error_set(err, errno, "find this program");
    buf_add(out, apparmor_profile, mark - apparmor_profile);
    for (const char *c = self; *c; c++) {
        if (strchr("\"\\*?[]{}^@", *c) || (unsigned char)*c < ' ')
            buf_printf(out, "\\%03o", *c);
        else
            buf_add_char(out, *c);
    }
    buf_add_text(out, mark + strlen(USUAL_PATH));
    return 0;
}
