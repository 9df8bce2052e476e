/* A run of queries at whose edges the issuing thread calls out, so that a profiler can start and stop. */
#pragma once
#include "issue/test.h"

typedef struct {
    uint64_t next_query; /* no edge comes before this many queries are issued; UINT64_MAX when none is left */
    bool is_open;
} nb_window;

/* For a phase that is about to start. */
nb_window nb_window_begin(void);

/* Calls out if an edge is due, and gives how long that took on the test's clock. Call it before each query
 * from next_query on, and outside any query's latency. */
int64_t nb_window_cross(nb_window *window, nb_test *test);
