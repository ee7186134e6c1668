#pragma once

/* The CPUs that perf events can be opened on, and their performance monitoring units (PMUs). */

#include "libcore/base/vec.h"

typedef VEC(int) cpu_list;
typedef VEC(uint32_t) pmu_list;

/* Appends those of a text like "0-3,8". False if it is not such a list, or is empty. */
bool cpu_list_parse(const char *text, cpu_list *cpus);
/* The CPUs that are online, in place of the list's contents. False if that cannot be read now. */
bool cpu_list_online(cpu_list *cpus);

/*
 * Where there are several kinds of core, as in Intel's hybrid CPUs and Arm's big.LITTLE: appends
 * the type of each kind's PMU, unless all its CPUs are offline. Elsewhere appends nothing.
 */
void pmu_list_hybrid(pmu_list *types);
