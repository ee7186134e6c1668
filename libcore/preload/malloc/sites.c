/*
 * Counts the blocks of each site. Each thread uses one of a few stripes, with sites and a lock of
 * its own, so that threads seldom write to the same counts. Finding the peak needs one count for
 * all, so a stripe keeps some of what it frees as credit for what it allocates next. With one
 * stripe in use the peak is exact; each further one can put it off by its credit.
 */

#include "libcore/preload/malloc/preload.h"

static struct stripe {
    _Alignas(128) pthread_mutex_t mutex;
    uint64_t credit_bytes;
} stripes[ALLOC_LOG_STRIPES];

static _Alignas(128) uint64_t charged_bytes, peak_bytes;

void sites_each_lock(lock_action *action)
{
    for (size_t i = 0; i < ALLOC_LOG_STRIPES; i++)
        action(&stripes[i].mutex);
}

uint32_t sites_stripe(void)
{
    static uint32_t threads;
    static PER_THREAD uint32_t number;
    if (!number)
        number = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
    return number % ALLOC_LOG_STRIPES;
}

/* A site that has not changed since the latest peak still has what it had then. */
static struct stripe *open_site(struct alloc_log_site *site)
{
    struct stripe *stripe = &stripes[site->stripe];
    lock(&stripe->mutex);
    const uint64_t serial = FETCH(alloc_log.peak_serial);
    if (site->peak_serial != serial) {
        site->at_peak = site->live;
        site->peak_serial = serial;
    }
    return stripe;
}

static void charge(uint64_t bytes)
{
    const uint64_t charged = __atomic_add_fetch(&charged_bytes, bytes, __ATOMIC_RELAXED);
    if (charged > FETCH(peak_bytes)) {
        PUBLISH(peak_bytes, charged);
        __atomic_add_fetch(&alloc_log.peak_serial, 1, __ATOMIC_RELEASE);
    }
}

void sites_add(struct alloc_log_block *block, bool is_new)
{
    struct alloc_log_site *site = block->site;
    const uint64_t size = block->size;
    struct stripe *stripe = open_site(site);
    site->live = (struct alloc_log_amount){site->live.blocks + 1, site->live.bytes + size};
    site->example = site->example ?: block->address;
    if (is_new) {
        site->total = (struct alloc_log_amount){site->total.blocks + 1, site->total.bytes + size};
        block->ordinal = (uint32_t)site->total.blocks;
    }
    if (size > stripe->credit_bytes)
        charge(size - stripe->credit_bytes);
    stripe->credit_bytes -= MIN(size, stripe->credit_bytes);
    unlock(&stripe->mutex);
}

void sites_remove(const struct alloc_log_block *block)
{
    struct alloc_log_site *site = block->site;
    const uint64_t size = block->size;
    struct stripe *stripe = open_site(site);
    site->live = (struct alloc_log_amount){site->live.blocks - 1, site->live.bytes - size};
    if (site->example == block->address)
        site->example = 0;
    if ((stripe->credit_bytes += size) > ALLOC_LOG_STRIPE_CREDIT) {
        __atomic_sub_fetch(&charged_bytes, stripe->credit_bytes, __ATOMIC_RELAXED);
        stripe->credit_bytes = 0;
    }
    unlock(&stripe->mutex);
}
