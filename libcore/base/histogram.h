#pragma once

/* A distribution of durations in fixed space. Histograms merge by adding their buckets. */

#include "libcore/base/histogram_bucket.h"
#include "libcore/base/macros.h"

struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

/* The smallest value that falls into a bucket. */
uint64_t histogram_bucket_floor(unsigned bucket);
/* The middle of the bucket that holds the percentile: within 1/16 of the truth. 0 if empty. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
