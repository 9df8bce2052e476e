/* A log in a temporary folder, and ways to look at what it wrote. */
#pragma once
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "log/log.h"
#include "log/reader.h"

static char folder[] = "/tmp/npubench-log-XXXXXX";
static char paths[NB_FILES][64];

static inline void make_folder(void) {
    CHECK(mkdtemp(folder));
    for (int file = 0; file < NB_FILES; file++)
        snprintf(paths[file], sizeof paths[file], "%s/%d", folder, file);
}

static inline void remove_folder(void) {
    for (int file = 0; file < NB_FILES; file++) unlink(paths[file]);
    CHECK_EQUAL(rmdir(folder), 0);
}

static inline nb_log_options default_options(void) {
    nb_log_options options = {.trace_samples = 10};
    for (int file = 0; file < NB_FILES; file++) options.paths[file] = paths[file];
    return options;
}

static inline uint32_t open_with(nb_log_options options) {
    nb_log_opening opening = nb_log_open(&options);
    CHECK_EQUAL(opening.error, 0);
    return opening.session;
}

static inline uint32_t open_log(void) { return open_with(default_options()); }

static inline bool log_sample(uint32_t session, int64_t seq, int64_t index) {
    return nb_log_append(session, NB_RECORD_SAMPLE, (int64_t[]){seq, index, seq * 1000, 10, 500}, NULL, 0);
}

static inline nb_reader *open_events(void) {
    char error[128];
    nb_reader *reader = nb_reader_open(paths[NB_FILE_EVENTS], error, sizeof error);
    CHECK(reader);
    return reader;
}

static inline int64_t count_records(nb_record_kind kind) {
    nb_reader *reader = open_events();
    int64_t count = 0;
    for (nb_record record; nb_reader_next(reader, &record);) count += record.kind == kind;
    CHECK(!nb_reader_damage(reader));
    nb_reader_close(reader);
    return count;
}

/* The first megabyte, as a string that lasts until the next call. */
static inline char *read_file(nb_log_file file, size_t *size) {
    static char text[1 << 20];
    FILE *stream = fopen(paths[file], "rb");
    CHECK(stream);
    size_t got = fread(text, 1, sizeof text - 1, stream);
    fclose(stream);
    text[got] = '\0';
    if (size) *size = got;
    return text;
}

static inline int occurrences(nb_log_file file, const char *text) {
    int count = 0;
    for (const char *at = read_file(file, NULL); (at = strstr(at, text)); at++) count++;
    return count;
}

/* For what the IO thread does by itself. The bound is only there to end a failing test. */
#define EVENTUALLY(condition)                          \
    for (int tries_ = 0; !(condition); usleep(1000)) { \
        CHECK(++tries_ < 30000);                       \
    }
