/* Formatting without printf, which is slow and follows the locale. Each call writes at `at` and returns the
 * new end. The caller provides the room, with NB_NUMBER_ROOM for each number. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define NB_NUMBER_ROOM 32
#define NB_PUT(at, literal) ((char *)memcpy(at, "" literal, sizeof(literal) - 1) + (sizeof(literal) - 1))

char *nb_put_integer(char *at, int64_t value);

/* value / 1000 with three decimals, and value / 1000000 with six. */
char *nb_put_thousandths(char *at, int64_t value);
char *nb_put_millionths(char *at, int64_t value);

/* Upper case; takes 2 * size bytes. */
char *nb_put_hex(char *at, const uint8_t *data, size_t size);

/* A quoted JSON string in ASCII, with U+FFFD for each byte that is not UTF-8; takes 6 * size + 2 bytes. */
char *nb_put_json_string(char *at, const uint8_t *text, size_t size);

/* The text, with U+FFFD for each byte that is not UTF-8; takes 3 * size bytes. */
char *nb_put_utf8(char *at, const uint8_t *text, size_t size);
