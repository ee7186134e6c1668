#pragma once

/* Loads and attaches an embedded BPF object, and says why BPF cannot be used. */

#include "libcore/base/buffer.h"
#include "libcore/base/error.h"
#include "libcore/base/vec.h"

#define BPF_ABSENT_TEXT "this build has no BPF; configure it without --without-bpf"

bool bpf_programs_are_allowed(struct error *error);
/* Words the reason in errno, and returns false. */
bool bpf_fail_load(struct error *error);

/* An object and its links. Zero is a closed one. Every failure leaves its reason in errno. */
struct skeleton {
    struct bpf_object *object;
    VEC(struct bpf_link *) hooks;
    struct bpf_link *iterator;
};

/* What to change of a map, or of a section such as ".rodata". Zeros leave it as it is declared. */
struct map_setup {
    const char *name;
    uint32_t max_entries, key_size;
    const void *value;
    size_t value_size;
};

bool skeleton_open(struct skeleton *skeleton, const void *bytes, size_t size);
struct bpf_program *skeleton_program(const struct skeleton *skeleton, const char *name);
/* The list ends with an entry that has no name. */
bool skeleton_load(const struct skeleton *skeleton, const struct map_setup *maps);
int skeleton_map(const struct skeleton *skeleton, const char *name);
/* Attaches a hook or the iterator. It skips a program that was not loaded. */
bool skeleton_attach(struct skeleton *skeleton, const char *name);
/* Runs the iterator, and replaces the buffer's contents with its output. */
void skeleton_iterate(const struct skeleton *skeleton, struct buffer *output);
/* Detaches the hooks, the latest first. The maps and the iterator still work. */
void skeleton_detach(struct skeleton *skeleton);
void skeleton_close(struct skeleton *skeleton);
