/* What the writer and the reader of events.bin agree on. docs/run-folder.md describes the format. */
#pragma once
#include <stdint.h>
#include <string.h>

#define NB_EVENTS_MAGIC "NPUBEVT\n"
#define NB_EVENTS_MAGIC_SIZE 8
#define NB_EVENTS_VERSION 1
#define NB_MAX_NAME 63
#define NB_MAX_VARINT 10

/* Zigzag coding keeps numbers near zero short, whatever their sign. */
static inline uint64_t nb_zigzag(uint64_t value) { return value << 1 ^ -(value >> 63); }
static inline uint64_t nb_unzigzag(uint64_t coded) { return coded >> 1 ^ -(coded & 1); }

/* Seven bits a byte, lowest first; the top bit says that more follow. */
static inline char *nb_put_varint(char *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

/* Reads at most NB_MAX_VARINT bytes, all of which must be addressable. */
static inline uint64_t nb_take_varint(const uint8_t **cursor) {
    const uint8_t *at = *cursor;
    if (*at < 0x80) {
        *cursor = at + 1;
        return *at;
    }
    /* Lengths vary at random, so up to eight bytes are packed together without a branch on each. */
    uint64_t word;
    memcpy(&word, at, sizeof word);
    uint64_t last_bytes = ~word & 0x8080808080808080U;
    word &= (last_bytes ^ (last_bytes - 1)) & 0x7F7F7F7F7F7F7F7FU;
    word = (word & 0x007F007F007F007FU) | (word & 0x7F007F007F007F00U) >> 1;
    word = (word & 0x00003FFF00003FFFU) | (word & 0x3FFF00003FFF0000U) >> 2;
    word = (word & 0x000000000FFFFFFFU) | (word & 0x0FFFFFFF00000000U) >> 4;
    if (last_bytes) {
        *cursor = at + __builtin_ctzll(last_bytes) / 8 + 1;
        return word;
    }
    word |= (uint64_t)(at[8] & 0x7F) << 56;
    *cursor = at + (at[8] < 0x80 ? 9 : 10);
    return at[8] < 0x80 ? word : word | (uint64_t)at[9] << 63;
}
