/*
 * The interface in a program whose other commands only say what they were asked. The interface
 * runs its own program for a shell, a replay or a comparison, so this shows what it passes.
 */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "tui/tui.h"

int main(int argc, char **argv)
{
    AUTO(store_drop) struct store *store = NULL;
    struct error err;

    setlocale(LC_CTYPE, "");
    if (argc > 1 && strcmp(argv[1], "ui") == 0)
        return store_open(false, &store, &err) < 0 || tui_browse(store, argv[2], &err) < 0;
    fputs("asked:", stdout);
    for (int i = 1; i < argc; i++)
        printf(" %s", strrchr(argv[i], '/') ? strrchr(argv[i], '/') + 1 : argv[i]);
    puts("");
    fflush(stdout);
    if (strcmp(argv[argc - 1], "--shell") == 0)
        execl("/bin/sh", "sh", "-i", NULL);
    return 0;
}
