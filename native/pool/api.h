/* A caching allocator for device memory. It never touches the memory that it manages.
 * Any thread may call any function at any time, except nb_pool_destroy. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct nb_pool nb_pool;

typedef enum {
    NB_POOL_GE,         /* the CachingAllocator of CANN's Graph Engine */
    NB_POOL_TORCH,      /* the caching allocator of PyTorch and torch_npu */
    NB_POOL_EXPANDABLE, /* the same with expandable segments; it maps pages */
    NB_POOL_ARENA       /* npubench's own; it maps pages */
} nb_pool_policy;

typedef struct {
    nb_pool_policy policy;
    /* Reuse memory only on the stream that first asked for it. Otherwise ge ignores streams, and a caller
     * must not free a block while the device may still use it. The other policies always bind them. */
    bool bind_streams;
    uint64_t pad_bytes;            /* added to each request before it is rounded; ge has none */
    uint64_t alignment_bytes;      /* expandable: of large blocks; a power of two from 512 to 2 MiB, or 0 */
    uint64_t max_split_size_bytes; /* torch: PyTorch's max_split_size_mb, or 0 for no limit */
    uint64_t device_bytes;         /* sizes the address ranges that pages are mapped into; 0 if unknown */
} nb_pool_options;

/* Where segments come from. The pool calls these with its lock held, so they must not call the pool. */
typedef struct {
    void *context;
    uint64_t (*reserve)(void *context, uint64_t bytes); /* an address, or 0 on failure */
    void (*release)(void *context, uint64_t address, uint64_t bytes);
    bool (*synchronize)(void *context); /* waits for all streams, false on failure; may be NULL */

    /* Only the policies that map pages need these. A range is addresses with no memory behind them. */
    uint64_t (*reserve_range)(void *context, uint64_t bytes); /* an address, or 0 on failure */
    /* Also unmaps the `mapped_bytes` that are left in it. */
    void (*release_range)(void *context, uint64_t address, uint64_t bytes, uint64_t mapped_bytes);
    bool (*map)(void *context, uint64_t address, uint64_t bytes); /* all of it, or nothing and false */
    void (*unmap)(void *context, uint64_t address, uint64_t bytes);
} nb_pool_backing;

typedef enum {
    NB_POOL_OK,
    NB_POOL_OUT_OF_MEMORY, /* the backing refused, even after the idle segments went back to it */
    NB_POOL_SYNC_FAILED,   /* so nothing was released */
    NB_POOL_NO_HOST_MEMORY,
    NB_POOL_TOO_LARGE, /* over 2^56 bytes; nothing changes, not even a counter */
    NB_POOL_NOT_LIVE   /* a null, foreign or already freed address; nothing changes either */
} nb_pool_status;

/* live_bytes <= in_use_bytes <= reserved_bytes. */
typedef struct {
    uint64_t mallocs, frees;                       /* those that succeeded */
    uint64_t hits;                                 /* mallocs that needed nothing from the backing */
    uint64_t retries;                              /* times that a refusal made the pool empty its cache */
    uint64_t failures;                             /* mallocs that ended in NB_POOL_OUT_OF_MEMORY */
    uint64_t synchronizations;                     /* times that it waited for the device */
    uint64_t segments_reserved, segments_released; /* address ranges count too */
    uint64_t page_mappings;                        /* calls that mapped a run of pages */
    uint64_t pages_mapped, pages_unmapped;
    uint64_t live_bytes, peak_live_bytes;         /* as requested */
    uint64_t in_use_bytes, peak_in_use_bytes;     /* the blocks that serve those requests */
    uint64_t reserved_bytes, peak_reserved_bytes; /* held from the backing */
    uint64_t largest_idle_bytes;
} nb_pool_statistics;

typedef struct {
    uint64_t address, bytes;
    uint64_t requested_bytes; /* 0 if idle */
    uint64_t segment_address, segment_bytes;
    uint64_t stream; /* 0 unless streams are bound */
    bool in_use;
} nb_pool_block;

/* Copies both arguments. NULL for an unknown policy, a call that it needs and the backing lacks,
 * or no host memory. */
nb_pool *nb_pool_create(const nb_pool_options *options, const nb_pool_backing *backing);

/* Releases every segment, live blocks included, without synchronizing. NULL is allowed. */
void nb_pool_destroy(nb_pool *pool);

/* The same, but leaves the pool as new, with its statistics at zero. */
void nb_pool_reset(nb_pool *pool);

/* Sets *address, to 0 on failure. `stream` is any number that names one. `hint` is an address that the caller
 * would like to have again, or 0. If the backing refuses, the pool synchronizes, releases its idle segments
 * and tries once more. */
nb_pool_status nb_pool_malloc(nb_pool *pool, uint64_t bytes, uint64_t stream, uint64_t hint,
                              uint64_t *address);

/* The block goes back to the cache of the stream that it came from. */
nb_pool_status nb_pool_free(nb_pool *pool, uint64_t address);

/* Gives every wholly idle segment back, after waiting for the device if `synchronize` is set. */
nb_pool_status nb_pool_release_idle(nb_pool *pool, bool synchronize);

void nb_pool_read_statistics(nb_pool *pool, nb_pool_statistics *statistics);

/* Returns the number of blocks. If that is at most `capacity`, `blocks` holds them in address order. */
size_t nb_pool_list_blocks(nb_pool *pool, nb_pool_block *blocks, size_t capacity);

/* A phrase for an error message. */
const char *nb_pool_status_text(nb_pool_status status);

/* Made-up device memory, for tests and replay. Addresses rise, start on 2 MiB boundaries and never repeat,
 * except those of ranges, which are so large that they would run out. */
typedef struct {
    uint64_t capacity_bytes; /* UINT64_MAX for no limit */
    uint64_t used_bytes;     /* this and what follows start at 0 */
    uint64_t next_offset;
    struct {
        uint64_t address, bytes;
    } spare_ranges[32];
    size_t spare_count;
} nb_fake_memory;

/* `memory` must outlive the pool. It has no lock: pools that share one must not be called at once. */
nb_pool_backing nb_fake_memory_backing(nb_fake_memory *memory);
