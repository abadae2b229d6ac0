/* Loads libraries on demand. */
#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

int library_load(const char *soname, const char *package, const struct library_symbol *symbols,
                 size_t count, struct error *err)
{
    void *handle = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);

    if (!handle) {
        int rc = error_fail(err, ELIBACC, "load %s", dlerror());

        error_remedy(err, "Install the package %s.", package);
        return rc;
    }
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(handle, symbols[i].name);

        if (!function)
            return error_fail(err, ELIBBAD, "%s lacks %s", soname, symbols[i].name);
        memcpy(symbols[i].pointer, &function, sizeof(function));
    }
    return 0;
}
