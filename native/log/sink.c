#include "log/sink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Large enough to make system calls rare, and small enough to stay in the cache. */
#define BUFFER_BYTES ((size_t)128 << 10)

static int write_at(int fd, const char *data, size_t size, int64_t offset) {
    while (size > 0) {
        ssize_t written = pwrite(fd, data, size, offset);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return written < 0 ? errno : EIO;
        data += written;
        size -= (size_t)written;
        offset += written;
    }
    return 0;
}

static void cut_after_ending(const nb_sink *sink) {
    /* It fails on a device, where there is nothing to cut. */
    if (ftruncate(sink->fd, sink->offset + (int64_t)sink->written_ending.size) != 0) return;
}

static void fail(nb_sink *sink, int error) {
    sink->error = error;
    nb_sink_free(sink);
    /* The old ending goes where it was before, so it fits even on a full disk. */
    cut_after_ending(sink);
    write_at(sink->fd, sink->written_ending.text, sink->written_ending.size, sink->offset);
}

static bool allocate(nb_sink *sink, size_t capacity) {
    nb_sink_free(sink);
    sink->data = malloc(capacity + NB_MAX_ENDING);
    if (!sink->data) {
        fail(sink, ENOMEM);
        return false;
    }
    sink->capacity = capacity;
    return true;
}

void nb_sink_flush(nb_sink *sink) {
    if (sink->error || (sink->used == 0 && strcmp(sink->ending.text, sink->written_ending.text) == 0)) return;
    if (!sink->data && !allocate(sink, BUFFER_BYTES)) return;
    memcpy(sink->data + sink->used, sink->ending.text, sink->ending.size);
    size_t size = sink->used + sink->ending.size;
    int error = write_at(sink->fd, sink->data, size, sink->offset);
    if (error) {
        fail(sink, error);
        return;
    }
    bool shrank = size < sink->written_ending.size;
    sink->offset += (int64_t)sink->used;
    sink->used = 0;
    sink->written_ending = sink->ending;
    if (shrank) cut_after_ending(sink);
    if (sink->capacity > BUFFER_BYTES) nb_sink_free(sink);
}

char *nb_sink_make_room(nb_sink *sink, size_t size) {
    if (sink->used > 0) nb_sink_flush(sink);
    if (sink->error) return NULL;
    if (size > sink->capacity && !allocate(sink, size > BUFFER_BYTES ? size : BUFFER_BYTES)) return NULL;
    return sink->data;
}

void nb_sink_put(nb_sink *sink, const char *text) {
    size_t size = strlen(text);
    char *at = nb_sink_begin(sink, size + 1);
    if (at) nb_sink_commit(sink, mempcpy(at, text, size));
}

void nb_sink_set_ending(nb_sink *sink, const char *text) {
    sink->ending.size = strnlen(text, NB_MAX_ENDING - 1);
    *(char *)mempcpy(sink->ending.text, text, sink->ending.size) = '\0';
}

void nb_sink_free(nb_sink *sink) {
    free(sink->data);
    sink->data = NULL;
    sink->used = 0;
    sink->capacity = 0;
}
