/*
 * Goes by what no tape holds: the processor's own clock.
 *   print    prints a reading
 *   coin     exits with 0 or 1
 */
#include <stdio.h>
#include <string.h>
#include <x86intrin.h>

int main(int argc, char **argv)
{
    unsigned long long reading = __rdtsc();

    if (argc > 1 && strcmp(argv[1], "coin") == 0)
        return __builtin_parityll(reading);
    printf("%llu\n", reading);
    return 0;
}
