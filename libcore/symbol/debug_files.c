#include "libcore/symbol/debug_files.h"

#include <dirent.h>
#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <lzma.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libcore/base/shortage.h"
#include "libcore/base/text.h"
#include "libcore/symbol/image_internal.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"
#define MAX_MINI_SIZE (UINT64_C(256) << 20)

enum { PIECE_SIZE = 1 << 16 };

static void add_build_id_path(struct buffer *out, const char *directory, const char *build_id)
{
    buffer_printf(out, "%s/.build-id/%.2s/%s.debug", directory, build_id, build_id + 2);
}

static bool is_usable(const char *build_id)
{
    return strlen(build_id) > 2;
}

void debug_files_list_paths(const struct image *image, const char *path, struct buffer *paths)
{
    GElf_Word checksum;
    if (image_section(image, ".debug_line").handle)
        return;
    if (is_usable(image_build_id(image))) {
        add_build_id_path(paths, SYSTEM_DIRECTORY, image_build_id(image));
        buffer_add_char(paths, '\0');
    }
    const char *link = dwelf_elf_gnu_debuglink(image_elf(image), &checksum);
    const int length = (int)(text_base_name(path) - path);
    if (!link || strchr(link, '/'))
        return;
    if (strcmp(link, text_base_name(path)) != 0)
        buffer_printf(paths, "%.*s%s%c", length, path, link, 0);
    buffer_printf(paths, "%.*s.debug/%s%c" SYSTEM_DIRECTORY "%.*s%s%c", length, path, link, 0,
                  length, path, link, 0);
}

static uint32_t checksum_of(int fd)
{
    uint8_t piece[PIECE_SIZE];
    uint32_t checksum = 0;
    off_t offset = 0;
    for (ssize_t size; (size = pread(fd, piece, sizeof piece, offset)) > 0; offset += size)
        checksum = lzma_crc32(piece, (size_t)size, checksum);
    return checksum;
}

bool debug_files_match(const struct image *image, int fd)
{
    struct image *other = image_open(copy_fd(fd));
    GElf_Word checksum;
    const bool matches =
        other && (*image_build_id(image) ? strcmp(image_build_id(image), image_build_id(other)) == 0
                                         : dwelf_elf_gnu_debuglink(image_elf(image), &checksum) &&
                                               checksum == checksum_of(fd));
    image_close(other);
    return matches;
}

static struct image *accept_file(struct image *image, const char *build_id)
{
    if (image && strcmp(image_build_id(image), build_id) == 0)
        return image;
    image_close(image);
    return NULL;
}

struct image *debug_files_open(const char *path, const char *build_id)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode)
               ? accept_file(image_open_path(path), build_id)
               : NULL;
}

/* The stripped file has the same build id, and may lie beside the one that is wanted. */
static struct image *open_with_symbols(const char *path, const char *build_id)
{
    struct image *image = debug_files_open(path, build_id);
    if (!image || image_section(image, ".symtab").handle ||
        image_section(image, ".debug_line").handle)
        return image;
    image_close(image);
    return NULL;
}

static struct image *search_path(const char *root, const char *build_id, bool lists)
{
    AUTO_BUFFER struct buffer path = {0};
    add_build_id_path(&path, root, build_id);
    struct image *image =
        open_with_symbols(root, build_id) ?: open_with_symbols(buffer_text(&path), build_id);
    DIR *entries = image || !lists ? NULL : opendir(root);
    shortage_note(entries || image || !lists ? 0 : errno);
    for (const struct dirent *entry; entries && !image && (entry = readdir(entries));)
        image = open_with_symbols(buffer_format(&path, "%s/%s", root, entry->d_name), build_id);
    if (entries)
        closedir(entries);
    return image;
}

/* It is loaded only when asked for, since it brings a whole HTTP client with it. */
static void *server_function(const char *name)
{
    static void *library;
    library = library ?: dlopen("libdebuginfod.so.1", RTLD_NOW);
    return library ? dlsym(library, name) : NULL;
}

const char *debug_files_check_servers(void)
{
    if (!*(getenv("DEBUGINFOD_URLS") ?: ""))
        return "DEBUGINFOD_URLS names no server; set it";
    return server_function("debuginfod_find_debuginfo")
               ? NULL
               : "libdebuginfod cannot be loaded; install it, and use a sample that is not static";
}

static struct image *ask_servers(const char *build_id)
{
    void *(*begin)(void) = server_function("debuginfod_begin");
    int (*find)(void *, const unsigned char *, int, char **) =
        server_function("debuginfod_find_debuginfo");
    void (*end)(void *) = server_function("debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    if (!client)
        return NULL;
    const int fd = find(client, (const unsigned char *)build_id, 0, NULL);
    end(client);
    shortage_note(-fd);
    return accept_file(image_open(fd), build_id);
}

struct image *debug_files_find(const struct debug_search *search, const char *build_id)
{
    if (!is_usable(build_id))
        return NULL;
    struct image *image = NULL;
    for (size_t i = 0; i < search->paths.count && !image; i++)
        image = search_path(search->paths.items[i], build_id, true);
    image = image ?: search_path(SYSTEM_DIRECTORY, build_id, false);
    return image ?: search->asks_servers ? ask_servers(build_id) : NULL;
}

struct image *debug_files_open_mini(const struct image *image)
{
    Elf_Scn *section = image_section(image, ".gnu_debugdata").handle;
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!data || !data->d_buf || lzma_stream_decoder(&stream, MAX_MINI_SIZE, 0) != LZMA_OK)
        return NULL;
    AUTO_CLOSE int fd = shortage_check(memfd_create("symbols", MFD_CLOEXEC));
    stream.next_in = data->d_buf;
    stream.avail_in = data->d_size;
    lzma_ret result = LZMA_OK;
    for (uint8_t piece[PIECE_SIZE]; result == LZMA_OK && stream.total_out < MAX_MINI_SIZE;) {
        stream.next_out = piece;
        stream.avail_out = sizeof piece;
        result = lzma_code(&stream, LZMA_FINISH);
        const size_t size = sizeof piece - stream.avail_out;
        result = write(fd, piece, size) == (ssize_t)size ? result : LZMA_PROG_ERROR;
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END ? image_open(take_fd(&fd)) : NULL;
}
