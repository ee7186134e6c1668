#pragma once

/*
 * Reads an ELF file: its segments, sections, code and unwind tables. The file is the target's, and
 * so untrusted. It is read, never mapped, so that truncating it cannot fault us. An image belongs
 * to one thread, since libelf and libdw are not thread-safe.
 */

#include "libcore/linux/proc/region.h"
#include "libcore/record/stack.h"

struct image;

/* Takes over `fd`, also when it returns NULL because that is no ELF program or library. */
struct image *image_open(int fd);
/* The same by its path, which can block. */
struct image *image_open_path(const char *path);
void image_close(struct image *image);

int image_fd(const struct image *image);
const struct image_layout *image_layout(const struct image *image);
/* In hexadecimal; empty if it has none. */
const char *image_build_id(const struct image *image);

/* The linked address of the file's start. A frame's offset counts from here. */
uint64_t image_base(const struct image *image);
/* The offset of the end of its last segment. */
uint64_t image_extent(const struct image *image);
/* The frame offset of its entry point, or 0. */
uint64_t image_entry(const struct image *image);
/* The frame offset of the code at a place in the file, or false if no code is there. */
bool image_code_offset(const struct image *image, uint64_t file_offset, uint64_t *offset);
/* The reverse, for code or data. */
bool image_file_offset(const struct image *image, uint64_t offset, uint64_t *file_offset);
/* How many of its writable segments, or of the others, map the page with this place in the file. */
size_t image_count_mappings(const struct image *image, uint64_t file_offset, bool are_writable);
/* Reads the bytes at a frame offset. Returns how many there were. */
size_t image_read(const struct image *image, uint64_t offset, void *out, size_t size);

/* The frame offset of a function or variable that it offers to others. */
bool image_find_export(const struct image *image, const char *name, uint64_t *offset);
/* Visits each whose name starts with `prefix`, with the rest of its name and its frame offset. */
void image_list_exports(const struct image *image, const char *prefix,
                        void (*visit)(void *context, const char *name, uint64_t offset),
                        void *context);

bool image_imports(const struct image *image, const char *name);
/* The path of its loader, or false if it has none. */
bool image_loader(const struct image *image, char *path, size_t capacity);

/* The frame offset of a section that has contents in the file. */
bool image_find_section(const struct image *image, const char *name, uint64_t *offset);
/* The name of the section that holds a frame offset, or NULL. */
const char *image_section_at(const struct image *image, uint64_t offset);

bool image_is_of_go(const struct image *image);
/* Its pclntab (go_table.h), or NULL. The image owns it. */
struct go_table *image_go_table(struct image *image);
/* A guess: it is a static C program without the note that glibc adds to each. */
bool image_is_static_musl(const struct image *image);

/* The header's e_machine, or 0 for a debug file, which has no code. */
unsigned image_machine(const struct image *image);

struct code_extent {
    uint64_t start, size;
};

typedef VEC(struct code_extent) extent_list;
/* For qsort(): by start. */
int code_extent_compare(const void *left, const void *right);

/* Its functions in order, by the unwind tables: stripped files have them too. */
const extent_list *image_functions(struct image *image);
/* The function that contains an offset, or NULL. */
const struct code_extent *image_function_at(struct image *image, uint64_t offset);
