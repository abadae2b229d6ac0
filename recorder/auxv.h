/* Edits the auxiliary vector of a program that is stopped, under ptrace, before its first step. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * Hides the vDSO, so that the program reads the clock through system calls, and gives the address
 * of its AT_RANDOM bytes.
 */
bool auxv_hide_vdso(pid_t tid, uint64_t *random_address);
