#include "log/text.h"

#include <stdbool.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are assembled in a little-endian word");

#define TEN_TO_THE_8 100000000U
#define ASCII_ZEROS 0x3030303030303030U
#define REPLACEMENT_CHARACTER 0xFFFDU

static const char hex_digits[] = "0123456789ABCDEF";

/* The eight digits of value < 10^8, one a byte, first digit lowest. Each step divides all lanes at once:
 * x * 10486 >> 20 is x / 100 below 10,000, and x * 103 >> 10 is x / 10 below 100. */
static inline uint64_t eight_digits(uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007F0000007FU;
    uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000F000F000F000FU;
    return tens | (twos - tens * 10) << 8;
}

static inline char *put_last_digits(char *at, uint64_t digits, int count) {
    uint64_t text = (digits | ASCII_ZEROS) >> (8 * (8 - count));
    memcpy(at, &text, sizeof text);
    return at + count;
}

static inline char *put_small(char *at, uint32_t value) {
    uint64_t digits = eight_digits(value);
    int leading_zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    return put_last_digits(at, digits, 8 - leading_zeros);
}

static char *put_unsigned(char *at, uint64_t value) {
    if (value < TEN_TO_THE_8) return put_small(at, (uint32_t)value);
    return put_last_digits(put_unsigned(at, value / TEN_TO_THE_8), eight_digits(value % TEN_TO_THE_8), 8);
}

static inline uint64_t magnitude(int64_t value) { return value < 0 ? -(uint64_t)value : (uint64_t)value; }

char *nb_put_integer(char *at, int64_t value) {
    if (value < 0) *at++ = '-';
    return put_unsigned(at, magnitude(value));
}

static inline char *put_fraction(char *at, int64_t value, uint32_t scale, int decimals) {
    if (value < 0) *at++ = '-';
    at = put_unsigned(at, magnitude(value) / scale);
    *at++ = '.';
    return put_last_digits(at, eight_digits(magnitude(value) % scale), decimals);
}

char *nb_put_thousandths(char *at, int64_t value) { return put_fraction(at, value, 1000, 3); }

char *nb_put_millionths(char *at, int64_t value) { return put_fraction(at, value, 1000000, 6); }

char *nb_put_hex(char *at, const uint8_t *data, size_t size) {
    for (size_t i = 0; i < size; i++) {
        *at++ = hex_digits[data[i] >> 4];
        *at++ = hex_digits[data[i] & 15];
    }
    return at;
}

/* Reads one character and moves *text past it, or past one byte if it is not well-formed UTF-8. */
static uint32_t take_character(const uint8_t **text, const uint8_t *end) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    uint32_t lead = *(*text)++;
    if (lead < 0x80) return lead;
    int following = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
    if (lead < 0xC0 || lead > 0xF4 || end - *text < following) return REPLACEMENT_CHARACTER;
    uint32_t code = lead & (0x3FU >> following);
    for (int i = 0; i < following; i++) {
        if (((*text)[i] & 0xC0) != 0x80) return REPLACEMENT_CHARACTER;
        code = code << 6 | ((*text)[i] & 0x3F);
    }
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    if (code < least[following] || code > 0x10FFFF || is_surrogate) return REPLACEMENT_CHARACTER;
    *text += following;
    return code;
}

static char *put_escape(char *at, uint32_t unit) {
    uint8_t bytes[] = {(uint8_t)(unit >> 8), (uint8_t)unit};
    return nb_put_hex(NB_PUT(at, "\\u"), bytes, sizeof bytes);
}

char *nb_put_json_string(char *at, const uint8_t *text, size_t size) {
    *at++ = '"';
    for (const uint8_t *end = text + size; text < end;) {
        uint32_t code = take_character(&text, end);
        if (code == '"' || code == '\\' || code == '\n') {
            *at++ = '\\';
            *at++ = (char)(code == '\n' ? 'n' : code);
        } else if (code >= ' ' && code <= '~') {
            *at++ = (char)code;
        } else if (code < 0x10000) {
            at = put_escape(at, code);
        } else {
            at = put_escape(at, 0xD800 + ((code - 0x10000) >> 10));
            at = put_escape(at, 0xDC00 + (code & 0x3FF));
        }
    }
    *at++ = '"';
    return at;
}

char *nb_put_utf8(char *at, const uint8_t *text, size_t size) {
    for (const uint8_t *end = text + size; text < end;) {
        const uint8_t *start = text;
        if (take_character(&text, end) == REPLACEMENT_CHARACTER) {
            at = NB_PUT(at, "\xEF\xBF\xBD");
        } else {
            while (start < text) *at++ = (char)*start++;
        }
    }
    return at;
}
