#include "libcore/unwind/runtimes/java/code_cache.h"

#include <fnmatch.h>
#include <stdio.h>

#include "libcore/unwind/runtimes/java/jvm.h"
#include "libcore/unwind/runtimes/java/methods.h"

enum { MAX_HEAPS = 8, MAX_PC_DESCS = 1 << 16 };
enum { INVOCATION_ENTRY_BCI = -1, NAME_SIZE = 96 };

static bool add_heap(struct jvm *jvm, uint64_t heap)
{
    enum { MAX_LOG2_SEGMENT_SIZE = 16 };
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t memory = heap + structs->code_heap.memory;
    const struct code_heap found = {
        .extent = {.start = jvm_word(jvm, memory + structs->code_heap.low_boundary),
                   .end = jvm_word(jvm, memory + structs->code_heap.high_boundary)},
        .segmap = jvm_word(jvm, heap + structs->code_heap.segmap + structs->code_heap.low_boundary),
        .log2_segment_size = (unsigned)jvm_u4(jvm, heap + structs->code_heap.log2_segment_size)};
    vec_push(&jvm->code.heaps, found);
    return found.segmap && found.log2_segment_size <= MAX_LOG2_SEGMENT_SIZE;
}

/* The VM gives back the end of the interpreter's buffer, before it has its first thread. */
void code_cache_find_interpreter(struct jvm *jvm)
{
    const struct vm_structs *structs = &jvm->structs;
    struct code_cache *cache = &jvm->code;
    if (cache->is_interpreter_final)
        return;
    AUTO_VEC address_list threads = {0};
    jvm_threads_list(jvm, 1, &threads);
    const uint64_t queue = jvm_word(jvm, structs->code_cache.interpreter);
    const uint64_t start = jvm_word(jvm, queue + structs->stub_queue.stub_buffer);
    cache->interpreter = (struct range){
        .start = start, .end = start + jvm_u4(jvm, queue + structs->stub_queue.buffer_limit)};
    cache->is_interpreter_final = start && threads.count;
}

bool code_cache_open(struct jvm *jvm)
{
    const struct vm_structs *structs = &jvm->structs;
    struct code_cache *cache = &jvm->code;
    cache->call_stub_return_address = jvm_word(jvm, structs->code_cache.call_stub_return_address);
    if (structs->code_cache.heap)
        return add_heap(jvm, jvm_word(jvm, structs->code_cache.heap));
    const uint64_t array = jvm_word(jvm, structs->code_cache.heaps);
    const uint64_t count = jvm_u4(jvm, array + structs->growable_array.length);
    const uint64_t heaps = jvm_word(jvm, array + structs->growable_array.data);
    for (uint64_t i = 0; i < count; i++)
        if (i == MAX_HEAPS || !add_heap(jvm, jvm_word(jvm, heaps + i * sizeof(uint64_t))))
            return false;
    return count;
}

static void free_blob(void *pointer)
{
    struct blob *blob = pointer;
    vec_free(&blob->pc_descs);
    map_free_with(&blob->scopes, free);
    map_free(&blob->callees);
    free(blob);
}

void code_cache_forget(struct code_cache *cache)
{
    map_free_with(&cache->blobs, free_blob);
    map_free(&cache->blob_by_segment);
}

void code_cache_free(struct code_cache *cache)
{
    code_cache_forget(cache);
    vec_free(&cache->heaps);
}

static const struct code_heap *find_heap(const struct code_cache *cache, uint64_t address)
{
    return vec_find(heap, &cache->heaps, range_has(heap->extent, address));
}

bool code_cache_contains(const struct code_cache *cache, uint64_t address)
{
    return find_heap(cache, address);
}

/* A segment's byte in the map says how far to go back towards the first segment of its block. */
static uint64_t find_blob_start(const struct jvm *jvm, const struct code_heap *heap,
                                uint64_t address)
{
    enum { FREE = 0xff, MAX_HOPS = 4096 };
    uint64_t segment = (address - heap->extent.start) >> heap->log2_segment_size;
    for (size_t hops = 0; hops < MAX_HOPS; hops++) {
        uint8_t distance;
        if (!runtime_read_cached(jvm->memory, heap->segmap + segment, &distance, 1) ||
            distance == FREE || distance > segment)
            break;
        if (distance == 0)
            return heap->extent.start + (segment << heap->log2_segment_size) +
                   jvm->structs.code_heap.block_size;
        segment -= distance;
    }
    return 0;
}

/* It differs for any other blob at the same address, and is 0 for one that has been freed. */
static uint64_t read_identity(const struct jvm *jvm, uint64_t start, bool is_nmethod)
{
    const struct vm_structs *structs = &jvm->structs;
    if (!jvm_u1(jvm, start - structs->code_heap.block_size + structs->code_heap.block_used))
        return 0;
    const uint64_t compile_id = is_nmethod ? jvm_u4(jvm, start + structs->nmethod.compile_id) : 0;
    const uint64_t method = is_nmethod ? jvm_word(jvm, start + structs->nmethod.method) : 0;
    return hash_mix(jvm_word(jvm, start + structs->blob.name) ^ method,
                    compile_id << 32 | jvm_u4(jvm, start + structs->blob.size));
}

static bool is_nmethod(const struct blob *blob)
{
    return blob->kind == BLOB_NMETHOD || blob->kind == BLOB_NATIVE_WRAPPER;
}

/* Java 11 to 21 have addresses in the fields in which the others have offsets from a `base`. */
static uint64_t read_place(const struct jvm *jvm, uint64_t field, uint64_t base)
{
    const uint64_t version = jvm->structs.version;
    return version >= 11 && version <= 21 ? jvm_word(jvm, field) : base + jvm_u4(jvm, field);
}

/* The first and the last in the table are sentinels, which have no scope. */
static bool read_pc_descs(const struct jvm *jvm, struct blob *blob, uint64_t base, uint64_t code)
{
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t start = blob->extent.start;
    const uint64_t end = base + jvm_u4(jvm, start + structs->nmethod.scopes_pcs_end);
    uint64_t at = base + jvm_u4(jvm, start + structs->nmethod.scopes_pcs_offset);
    for (uint64_t count = 0, previous = 0; at < end; at += structs->pc_desc.size) {
        const struct pc_desc desc = {
            .pc = code + jvm_u4(jvm, at + structs->pc_desc.pc_offset),
            .scope = (uint32_t)jvm_u4(jvm, at + structs->pc_desc.scope_decode_offset)};
        if (++count > MAX_PC_DESCS || (desc.scope && desc.pc < previous))
            return false;
        if (desc.scope)
            previous = vec_push(&blob->pc_descs, desc)->pc;
    }
    return true;
}

static bool read_nmethod(struct jvm *jvm, struct blob *blob)
{
    const struct vm_structs *structs = &jvm->structs;
    const uint64_t start = blob->extent.start;
    const bool is_split = structs->version >= 25; /* its tables are outside the code cache */
    const uint64_t code = read_place(jvm, start + structs->blob.code, start);
    const uint64_t base = is_split ? jvm_word(jvm, start + structs->nmethod.immutable_data) : start;
    const uint64_t entry = start + structs->nmethod.verified_entry;
    const uint64_t complete = start + structs->blob.frame_complete_offset;
    const int32_t entry_bci = (int32_t)jvm_u4(jvm, start + structs->nmethod.entry_bci);
    blob->method = jvm_word(jvm, start + structs->nmethod.method);
    struct method *method = method_at(jvm, blob->method);
    if (!method)
        return false;
    jvm->epoch.has_read_names = true;
    blob->frame = method_frame(jvm, method, UNKNOWN_BCI);
    blob->entry_frame = method_frame(jvm, method, (uint32_t)MAX(entry_bci, 0));
    blob->prologue.start = entry_bci != INVOCATION_ENTRY_BCI
                               ? jvm_word(jvm, start + structs->nmethod.osr_entry_point)
                           : is_split ? code + jvm_u2(jvm, entry)
                                      : jvm_word(jvm, entry);
    blob->prologue.end = code + (uint64_t)(is_split ? (int16_t)jvm_u2(jvm, complete)
                                                    : (int32_t)jvm_u4(jvm, complete));
    if (blob->kind == BLOB_NATIVE_WRAPPER)
        return true;
    blob->stubs = start + jvm_u4(jvm, start + structs->nmethod.stub_offset);
    blob->deopt_handlers[0] = read_place(jvm, start + structs->nmethod.deopt_handler, start);
    blob->deopt_handlers[1] = read_place(jvm, start + structs->nmethod.deopt_mh_handler, start);
    blob->orig_pc_offset = jvm_u4(jvm, start + structs->nmethod.orig_pc_offset);
    blob->scopes_data = read_place(jvm, start + structs->nmethod.scopes_data, base);
    blob->metadata = is_split ? jvm_word(jvm, start + structs->blob.mutable_data) +
                                    jvm_u4(jvm, start + structs->blob.relocation_size)
                              : start + jvm_u4(jvm, start + structs->nmethod.metadata_offset);
    return read_pc_descs(jvm, blob, base, code);
}

static enum blob_kind kind_of(const char *name)
{
    static const char *const patterns[][2] = {
        [BLOB_NMETHOD] = {"nmethod"},
        [BLOB_NATIVE_WRAPPER] = {"native nmethod"},
        [BLOB_ADAPTER] = {"I2C/C2I adapters", "MethodHandles adapters"},
        [BLOB_DEOPTIMIZATION] = {"DeoptimizationBlob", "UncommonTrapBlob"},
        [BLOB_CONTINUATION] = {"StubRoutines (continuation*"},
        [BLOB_UPCALL] = {"upcall_stub*"}};
    for (size_t kind = 0; kind < COUNT_OF(patterns); kind++)
        for (size_t i = 0; i < COUNT_OF(*patterns) && patterns[kind][i]; i++)
            if (fnmatch(patterns[kind][i], name, 0) == 0)
                return (enum blob_kind)kind;
    return BLOB_STUB;
}

static struct blob *read_blob(struct jvm *jvm, uint64_t start)
{
    const struct vm_structs *structs = &jvm->structs;
    const int32_t frame_words = (int32_t)jvm_u4(jvm, start + structs->blob.frame_size);
    char name[NAME_SIZE], label[NAME_SIZE + 2];
    if (!runtime_read_string(jvm->memory, jvm_word(jvm, start + structs->blob.name), name,
                             sizeof name))
        return NULL;
    struct blob *blob =
        NEW(struct blob, .kind = kind_of(name),
            .extent = {.start = start, .end = start + jvm_u4(jvm, start + structs->blob.size)},
            .checked_generation = jvm->memory->generation, .checked_epoch = jvm->epoch.number,
            .first_seen_ns = jvm->epoch.now_ns,
            .frame_size = (uint64_t)MAX(frame_words, 0) * sizeof(uint64_t));
    blob->identity = read_identity(jvm, start, is_nmethod(blob));
    if (!blob->identity || (is_nmethod(blob) && !read_nmethod(jvm, blob))) {
        free_blob(blob);
        return NULL;
    }
    if (!is_nmethod(blob)) {
        snprintf(label, sizeof label, "[%s]", name);
        blob->frame = runtime_label(jvm->runtime, label);
        blob->frame.is_interpreter = true;
    }
    jvm_count_bytes(jvm, &blob->bytes,
                    MAP_ENTRY_BYTES + sizeof *blob +
                        blob->pc_descs.capacity * sizeof(struct pc_desc));
    return blob;
}

/* The one that was at `start`, if it still is. */
static struct blob *find_known_blob(struct jvm *jvm, uint64_t start)
{
    struct blob *blob = map_get(&jvm->code.blobs, start);
    if (!blob || blob->checked_generation == jvm->memory->generation ||
        (jvm->epoch.is_gone && blob->checked_epoch == jvm->epoch.number))
        return blob;
    blob->checked_epoch = jvm->epoch.number;
    blob->checked_generation = jvm->memory->generation;
    if (read_identity(jvm, start, is_nmethod(blob)) == blob->identity)
        return blob;
    map_remove(&jvm->code.blobs, start);
    jvm->cached_bytes -= blob->bytes;
    free_blob(blob);
    return NULL;
}

struct blob *code_cache_find(struct jvm *jvm, uint64_t address)
{
    struct code_cache *cache = &jvm->code;
    const struct code_heap *heap = find_heap(cache, address);
    if (!heap)
        return NULL;
    uint64_t *start = &map_put(&cache->blob_by_segment, address >> heap->log2_segment_size)->number;
    struct blob *blob = find_known_blob(jvm, *start);
    if (blob && range_has(blob->extent, address))
        return blob;
    *start = find_blob_start(jvm, heap, address);
    blob = find_known_blob(jvm, *start);
    if (!blob && *start && (blob = read_blob(jvm, *start)))
        map_put(&cache->blobs, *start)->pointer = blob;
    return blob && range_has(blob->extent, address) ? blob : NULL;
}

const struct pc_desc *blob_find_pc_desc(const struct blob *blob, uint64_t pc)
{
    const size_t index = vec_partition(&blob->pc_descs, i, blob->pc_descs.items[i].pc < pc);
    return index < blob->pc_descs.count ? &blob->pc_descs.items[index] : NULL;
}

/* What a scope's record begins with. */
struct scope {
    uint32_t sender; /* the offset of the scope that it is inlined in, or 0 */
    uint32_t number; /* of its method in the nmethod's metadata, from 1 */
    uint32_t bci;
};

static bool read_scope(const struct jvm *jvm, const struct blob *blob, uint32_t offset,
                       struct scope *scope)
{
    enum { HEADER_SIZE = 15 };
    char header[HEADER_SIZE];
    if (!runtime_read_cached(jvm->memory, blob->scopes_data + offset, header, sizeof header))
        return false;
    struct compressed_stream stream = jvm_stream(jvm, header, sizeof header);
    scope->sender = compressed_stream_read(&stream);
    scope->number = compressed_stream_read(&stream);
    scope->bci = MAX(compressed_stream_read(&stream), 1U) - 1;
    return scope->number && !stream.bytes.damaged;
}

/* The outermost has to be of the nmethod's own method. */
static struct inlined_frames *read_scopes(struct jvm *jvm, struct blob *blob, uint32_t offset)
{
    enum { MAX_SCOPES = 1024 };
    struct frame frames[MAX_INLINED_FRAMES];
    size_t count = 0;
    uint64_t address = 0;
    struct scope scope = {.sender = offset};
    for (size_t depth = 0; scope.sender; depth++) {
        if (depth == MAX_SCOPES || !read_scope(jvm, blob, scope.sender, &scope))
            return NULL;
        address = jvm_word(jvm, blob->metadata + (scope.number - 1) * sizeof(uint64_t));
        struct method *method = method_at(jvm, address);
        if (!method || scope.bci > method->code_size)
            return NULL;
        if (count == COUNT_OF(frames))
            frames[--count - 1] = frame_of_pseudo(PSEUDO_RUNTIME_UNSEEN);
        frames[count++] = method_frame(jvm, method, scope.bci);
    }
    if (address != blob->method)
        return NULL;
    const size_t size = sizeof(struct inlined_frames) + count * sizeof *frames;
    struct inlined_frames *inlined = alloc_zeroed(1, size);
    inlined->count = count;
    memcpy(inlined->frames, frames, count * sizeof *frames);
    jvm_count_bytes(jvm, &blob->bytes, MAP_ENTRY_BYTES + size);
    return inlined;
}

struct inlined_frames *blob_scope_frames(struct jvm *jvm, struct blob *blob, uint32_t scope)
{
    union map_value *known = map_put(&blob->scopes, scope);
    return known->pointer ?: (known->pointer = read_scopes(jvm, blob, scope));
}

/* Adds a scope's calls to `callees`. Returns how many of its frames are unambiguous so far. */
static size_t note_callees(struct jvm *jvm, struct blob *blob, uint32_t offset)
{
    enum { SEVERAL = INT32_MAX, MAX_CALLS = 1 << 16 };
    struct scope scopes[MAX_INLINED_FRAMES];
    size_t depth = 0, count = 0;
    while (offset && depth < COUNT_OF(scopes) && read_scope(jvm, blob, offset, &scopes[depth]))
        offset = scopes[depth++].sender;
    for (uint64_t call = 0; !offset && count < depth && blob->callees.count < MAX_CALLS; count++) {
        const struct scope *scope = &scopes[depth - 1 - count];
        uint64_t *callee = &map_put(&blob->callees, call)->number;
        jvm_count_bytes(jvm, &blob->bytes, *callee ? 0 : MAP_ENTRY_BYTES);
        *callee = !*callee || *callee == scope->number ? scope->number : SEVERAL;
        if (*callee == SEVERAL)
            break;
        call = hash_mix(call, scope->bci + UINT64_C(1));
    }
    return MAX(count, (size_t)1);
}

size_t blob_count_unambiguous(struct jvm *jvm, struct blob *blob, uint32_t scope)
{
    struct inlined_frames *inlined = blob_scope_frames(jvm, blob, scope);
    if (!inlined || inlined->unambiguous_count)
        return inlined ? inlined->unambiguous_count : 0;
    if (!blob->callees.count) {
        map_put(&blob->callees, 0);
        vec_each (desc, &blob->pc_descs)
            note_callees(jvm, blob, desc->scope);
    }
    return inlined->unambiguous_count = MIN(note_callees(jvm, blob, scope), inlined->count);
}
