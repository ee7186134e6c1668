#pragma once

/*
 * The buckets of a histogram: eight to each power of two, so that a bucket is at most an eighth of
 * its value wide. The BPF programs include this too, hence no library headers.
 */

enum {
    HISTOGRAM_STEP_BITS = 3,
    HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS,
    HISTOGRAM_VALUE_BITS = 44, /* 4.9 hours in nanoseconds; more goes into the last bucket */
    HISTOGRAM_BUCKETS = (HISTOGRAM_VALUE_BITS - HISTOGRAM_STEP_BITS + 1) * HISTOGRAM_STEPS,
};

static inline unsigned histogram_bucket(unsigned long long value)
{
    if (value >> HISTOGRAM_VALUE_BITS)
        return HISTOGRAM_BUCKETS - 1;
    /* BPF has no instruction to count leading zeros. */
    unsigned shift = 0;
    for (unsigned step = 32; step > 0; step /= 2)
        if (value >> (shift + step) >= HISTOGRAM_STEPS)
            shift += step;
    return shift * HISTOGRAM_STEPS + (unsigned)(value >> shift);
}
