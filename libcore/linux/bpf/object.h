#pragma once

/* Opens an embedded BPF object, and says why BPF cannot be used. */

#include <stddef.h>

#include "libcore/base/error.h"

#define BPF_ABSENT_TEXT "this build has no BPF; configure it without --without-bpf"

struct bpf_object;

bool bpf_programs_are_allowed(struct error *error);
struct bpf_object *bpf_object_of(const void *bytes, size_t size);
/* Words the reason in errno, and returns false. */
bool bpf_fail_load(struct error *error);
