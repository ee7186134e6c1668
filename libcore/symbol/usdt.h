#pragma once

/* Reads the static (USDT) probes that an ELF file declares in SystemTap's notes. */

#include "libcore/symbol/image.h"

/* Its texts live as long as the image. */
struct usdt_probe {
    const char *provider, *name;
    const char *arguments;        /* like "8@%rdi -4@8(%rsp)" */
    uint64_t offset, file_offset; /* of its instruction */
    uint64_t semaphore;           /* file offset of its enabling counter, or 0 */
};

typedef VEC(struct usdt_probe) usdt_list;

/* Appends the probes whose instruction is a no-op, as it should be. */
void usdt_read(const struct image *image, usdt_list *probes);
