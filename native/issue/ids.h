/* A sample's id is its test's first id plus its sequence number. */
#pragma once
#include <stdint.h>

/* Far above any sample index, so that an index passed as an id is seen to be wrong. */
#define NB_FIRST_ID (UINT64_C(1) << 40)
/* Left between two tests, so that an id that is off by a little belongs to neither. */
#define NB_ID_GAP (UINT64_C(1) << 20)
