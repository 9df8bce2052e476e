/* The C tests' harness. Each test_*.c file is a program whose main() calls RUN for each of its tests. */
#pragma once
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                            \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

#define CHECK_EQUAL(actual, expected)                                                              \
    do {                                                                                           \
        long long actual_ = (long long)(actual), expected_ = (long long)(expected);                \
        if (actual_ != expected_) {                                                                \
            fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", __FILE__, __LINE__, #actual, actual_, \
                    expected_);                                                                    \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define RUN(test)                  \
    do {                           \
        test();                    \
        printf("ok  %s\n", #test); \
        fflush(stdout);            \
    } while (0)
