#pragma once

/*
 * Finds what an address in HotSpot's generated code belongs to: the interpreter, a stub, or an
 * nmethod, which is a compiled method. For an nmethod it gives the methods that are inlined there.
 *
 * Code is freed and its place reused without any sign to us. So a blob is checked to be still the
 * same once in each capture that meets it.
 */

#include "libcore/base/range.h"
#include "libcore/unwind/runtime.h"

struct jvm;

enum blob_kind {
    BLOB_NMETHOD,
    BLOB_NATIVE_WRAPPER, /* the nmethod of a native method; it has no scopes */
    BLOB_ADAPTER,        /* moves the arguments between compiled code and the interpreter */
    BLOB_DEOPTIMIZATION,
    BLOB_CONTINUATION, /* the stubs that bring a virtual thread's frames back from the heap */
    BLOB_UPCALL,       /* by which a foreign function calls Java */
    BLOB_STUB,
};

/* A point of an nmethod at which the compiler has recorded the scope, such as a call's end. */
struct pc_desc {
    uint64_t pc;
    uint32_t scope;
};

struct inlined_frames {
    size_t count;
    size_t unambiguous_count; /* see blob_count_unambiguous(); 0 until then */
    struct frame frames[];    /* innermost first */
};

struct blob {
    enum blob_kind kind;
    struct range extent;
    uint64_t identity, checked_generation, checked_epoch;
    int64_t first_seen_ns;
    size_t bytes;        /* that all this takes */
    uint64_t frame_size; /* in bytes, with the return address; 0 if it is not fixed */
    struct frame frame;  /* a stub's label, or an nmethod's own method without a line */

    /* The rest is only for an nmethod or a native wrapper. */
    struct frame entry_frame; /* its own method, at the line where it is entered */
    struct range prologue;
    uint64_t stubs; /* where its own instructions end */
    uint64_t deopt_handlers[2], orig_pc_offset;
    uint64_t method, metadata, scopes_data;
    VEC(struct pc_desc) pc_descs; /* ascending */
    struct map scopes;            /* to struct inlined_frames */
    struct map callees;           /* by call: the method that is inlined there */
};

struct code_heap {
    struct range extent;
    uint64_t segmap;
    unsigned log2_segment_size;
};

struct code_cache {
    VEC(struct code_heap) heaps;
    struct range interpreter;
    bool is_interpreter_final;
    uint64_t call_stub_return_address;
    struct map blobs;           /* by address */
    struct map blob_by_segment; /* its address, when it was last looked up */
};

bool code_cache_open(struct jvm *jvm);
/* For the start of each capture. */
void code_cache_find_interpreter(struct jvm *jvm);
void code_cache_free(struct code_cache *cache);
/* Forgets the blobs. It is for between two captures. */
void code_cache_forget(struct code_cache *cache);

bool code_cache_contains(const struct code_cache *cache, uint64_t address);
/* NULL if there is none. It is valid during this capture. */
struct blob *code_cache_find(struct jvm *jvm, uint64_t address);

/* The first at or after `pc`, or NULL. */
const struct pc_desc *blob_find_pc_desc(const struct blob *blob, uint64_t pc);
/* At most MAX_INLINED_FRAMES, or NULL if the records are damaged. */
struct inlined_frames *blob_scope_frames(struct jvm *jvm, struct blob *blob, uint32_t scope);
/*
 * How many of those frames, from the outermost, come before a call at which several methods are
 * inlined. The code there chooses one by the receiver's class.
 */
size_t blob_count_unambiguous(struct jvm *jvm, struct blob *blob, uint32_t scope);

enum { MAX_INLINED_FRAMES = MAX_FRAMES_IN_STEP - 2 };
