#include "libcore/preload/calls/call_cells.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_MODULES = 512, FIRST_VIEW_SIZE = 1 << 18, VIEWS = 13 };
_Static_assert((size_t)FIRST_VIEW_SIZE << (VIEWS - 1) >= CELLS_SIZE, "the last view has all");

struct known_module {
    uintptr_t start, end;
    uint32_t cell;
};

PER_THREAD struct call_cell *cells;
uint32_t cells_unloads;
/* Each maps twice as much of the file. Mapping it all would break mlockall or ulimit -v. */
static struct call_cell *views[VIEWS];
static struct known_module modules[MAX_MODULES];
static uint32_t module_count;

/* The tool may have gone, and its pid be another's. */
bool cells_open(void)
{
    static const char expected[] = "/memfd:" CELLS_NAME " (deleted)";
    static const char denied[] =
        "probe: a child's calls are not counted, since it is another user's\n";
    const char *path = getenv(CELLS_VARIABLE);
    char link[sizeof expected] = "";
    const bool is_ours =
        path && readlink(path, link, sizeof link - 1) > 0 && strcmp(link, expected) == 0;
    const int fd = is_ours ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0 && path && errno == EACCES)
        (void)!write(STDERR_FILENO, denied, sizeof denied - 1);
    if (fd < 0)
        return false;
    void *memory =
        mmap(NULL, FIRST_VIEW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    close(fd);
    if (memory == MAP_FAILED)
        return false;
    madvise(memory, FIRST_VIEW_SIZE, MADV_DONTDUMP);
    cells = views[0] = memory;
    return true;
}

/* mremap() of no bytes maps the same file again, and needs no descriptor. */
static bool reach(uint64_t end)
{
    size_t level = 0;
    while ((size_t)FIRST_VIEW_SIZE << level < end * sizeof *cells)
        level++;
    const size_t size = (size_t)FIRST_VIEW_SIZE << level;
    struct call_cell *view = FETCH(views[level]);
    void *added = view ? view : mremap(views[0], 0, size, MREMAP_MAYMOVE);
    if (added == MAP_FAILED)
        return false;
    if (!view && !__atomic_compare_exchange_n(&views[level], &view, added, false, __ATOMIC_ACQ_REL,
                                              __ATOMIC_ACQUIRE))
        munmap(added, size);
    cells = view ?: added;
    return true;
}

uint32_t cells_take(uint32_t count)
{
    cells = cells ?: views[0];
    if (!cells)
        return 0;
    const uint64_t first = __atomic_fetch_add(&cells->head.used, count, __ATOMIC_RELAXED);
    return first + count <= MAX_CELLS && reach(first + count) ? (uint32_t)first : 0;
}

static uint32_t describe(const char *name, uintptr_t start)
{
    char path[PATH_MAX];
    struct stat status;
    if (!realpath(*name ? name : "/proc/self/exe", path) || stat(path, &status) < 0)
        return 0;
    const size_t size = strlen(path) + 1;
    const uint32_t path_cells = (uint32_t)(size / sizeof *cells) + 1,
                   cell = cells_take(1 + path_cells);
    if (!cell)
        return 0;
    cells[cell] = (struct call_cell){CELL_MODULE, .module = {.start = start,
                                                             .inode = status.st_ino,
                                                             .path_cells = path_cells,
                                                             .is_program = !*name}};
    memcpy(&cells[cell + 1], path, size);
    return cell;
}

/* `found` comes with the address as its start. */
static int match_module(struct dl_phdr_info *info, UNUSED size_t size, void *context)
{
    struct known_module *found = context, module = {UINTPTR_MAX};
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         header++) {
        if (header->p_type != PT_LOAD)
            continue;
        module.start = MIN(module.start, info->dlpi_addr + header->p_vaddr - header->p_offset);
        module.end = info->dlpi_addr + header->p_vaddr + header->p_memsz;
    }
    if (found->start < module.start || found->start >= module.end)
        return 0;
    module.cell = describe(info->dlpi_name, module.start);
    *found = module;
    return 1;
}

/* Two threads may both add one, which does no harm. */
uint32_t cells_module_of(uintptr_t address)
{
    for (size_t i = 0;
         i < MIN(__atomic_load_n(&module_count, __ATOMIC_RELAXED), (uint32_t)MAX_MODULES); i++) {
        const uint32_t cell = FETCH(modules[i].cell);
        if (cell && address >= modules[i].start && address < modules[i].end)
            return cell;
    }
    struct known_module found = {address};
    dl_iterate_phdr(match_module, &found);
    const uint32_t index =
        found.cell ? __atomic_fetch_add(&module_count, 1, __ATOMIC_RELAXED) : MAX_MODULES;
    if (index < MAX_MODULES) {
        modules[index].start = found.start;
        modules[index].end = found.end;
        PUBLISH(modules[index].cell, found.cell);
    }
    return found.cell;
}

EXPORTED int dlclose(void *handle)
{
    const int result = NEXT_NAMED(dlclose, "dlclose")(handle);
    Dl_info found;
    for (size_t i = 0; i < MAX_MODULES; i++)
        if (modules[i].cell &&
            !dladdr((void *)modules[i].start, &found)) /* NOLINT(performance-no-int-to-ptr) */
            PUBLISH(modules[i].cell, 0);
    __atomic_fetch_add(&cells_unloads, 1, __ATOMIC_RELEASE);
    return result;
}
