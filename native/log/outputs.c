#include "log/outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/platform.h"
#include "log/mlperf.h"
#include "log/reader.h"

static bool is_regular(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

/* Returns the descriptor, or -1 with errno set. */
static int open_locked(const char *path, bool *created) {
    int flags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY;
    int fd = open(path, flags | O_EXCL, 0666);
    *created = fd >= 0;
    if (fd < 0 && errno == EEXIST) fd = open(path, flags, 0666);
    /* A link to /dev/null is anyone's to share, and some network file systems have no locks. */
    if (fd >= 0 && is_regular(fd) && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(fd);
        errno = EWOULDBLOCK;
        return -1;
    }
    return fd;
}

int nb_outputs_open(nb_outputs *outputs, const nb_log_options *options, nb_log_file *failed_file) {
    bool created[NB_FILES];
    for (int file = 0; file < NB_FILES; file++) {
        int fd = open_locked(options->paths[file], &created[file]);
        if (fd < 0) {
            int error = errno;
            *failed_file = file;
            while (file-- > 0) {
                if (created[file]) unlink(options->paths[file]);
                close(outputs->sinks[file].fd);
            }
            return error;
        }
        outputs->sinks[file] = (nb_sink){.fd = fd};
        snprintf(outputs->paths[file], PATH_MAX, "%s", options->paths[file]);
    }
    return 0;
}

void nb_outputs_start(nb_outputs *outputs, const nb_log_options *options) {
    for (nb_sink *sink = outputs->sinks; sink < outputs->sinks + NB_FILES; sink++) {
        /* Not if it is empty already: ext4 writes a truncated file out when it is closed, which is slow. */
        if (is_regular(sink->fd) && lseek(sink->fd, 0, SEEK_END) != 0 && ftruncate(sink->fd, 0) != 0) {
            sink->error = errno;
        }
    }
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    outputs->origin = (nb_log_origin){.virtual_clock = options->virtual_clock,
                                      .pid = getpid(),
                                      .real_ns = nb_real_now(),
                                      .unix_ns = wall.tv_sec * NB_SECOND + wall.tv_nsec};
    outputs->copy_detail_to_stdout = options->copy_detail_to_stdout;
    outputs->has_accuracy_entries = false;
    outputs->saw_growth = false;
    nb_start_summary(&outputs->sinks[NB_FILE_SUMMARY]);
    nb_start_accuracy_log(&outputs->sinks[NB_FILE_ACCURACY]);
    nb_trace_start(&outputs->trace, &outputs->sinks[NB_FILE_TRACE], &outputs->origin, options->trace_samples);
    nb_encoder_start(&outputs->encoder, &outputs->sinks[NB_FILE_EVENTS], &outputs->origin);
}

void nb_outputs_write(nb_outputs *outputs, const nb_record *record) {
    if (record->kind == NB_RECORD_ACCURACY) {
        nb_write_accuracy_entry(&outputs->sinks[NB_FILE_ACCURACY], record, !outputs->has_accuracy_entries);
        outputs->has_accuracy_entries = true;
        return;
    }
    if (record->kind == NB_RECORD_DETAIL) {
        nb_write_detail_line(&outputs->sinks[NB_FILE_DETAIL], &outputs->origin, record,
                             outputs->copy_detail_to_stdout);
    }
    if (record->kind == NB_RECORD_GROWTH) outputs->saw_growth = true;
    nb_encoder_write(&outputs->encoder, record);
    nb_trace_write(&outputs->trace, record);
}

void nb_outputs_write_entry(nb_outputs *outputs, nb_log_level level, const char *key, const char *value,
                            bool is_json) {
    char blob[2 * PATH_MAX];
    snprintf(blob, sizeof blob, "%s%s", key, value);
    int64_t fields[] = {nb_real_now(), level, is_json, (int64_t)strlen(key)};
    nb_record entry = {NB_RECORD_DETAIL, nb_thread_id(), fields, (const uint8_t *)blob, strlen(blob)};
    nb_outputs_write(outputs, &entry);
}

void nb_outputs_trace_slowest(nb_outputs *outputs, int64_t min_latency_ns, int64_t limit) {
    /* By descriptor: the measured code may have changed the working folder. */
    int fd = fcntl(outputs->sinks[NB_FILE_EVENTS].fd, F_DUPFD_CLOEXEC, 0);
    char error[128];
    nb_reader *reader = fd < 0 ? NULL : nb_reader_adopt(fd, error, sizeof error);
    if (!reader) return; /* the trace still says how many samples it lacks */
    nb_trace_add_slowest(&outputs->trace, reader, min_latency_ns, limit);
    nb_reader_close(reader);
}

void nb_outputs_flush(nb_outputs *outputs) {
    /* When the disk is nearly full, the first ones get the space. */
    nb_sink_flush(&outputs->sinks[NB_FILE_SUMMARY]);
    nb_sink_flush(&outputs->sinks[NB_FILE_DETAIL]);
    nb_sink_flush(&outputs->sinks[NB_FILE_EVENTS]);
    nb_sink_flush(&outputs->sinks[NB_FILE_ACCURACY]);
    nb_trace_flush(&outputs->trace);
}

void nb_outputs_close(nb_outputs *outputs) {
    /* Backwards, so that whoever gets the first lock gets them all. */
    for (int file = NB_FILES - 1; file >= 0; file--) {
        nb_sink *sink = &outputs->sinks[file];
        nb_sink_free(sink);
        flock(sink->fd, LOCK_UN); /* a child between its fork and its exec shares the lock */
        /* A network file system may report a full disk only now. */
        if (close(sink->fd) != 0 && errno != EINTR && !sink->error) sink->error = errno;
    }
}

void nb_outputs_abandon(nb_outputs *outputs) {
    /* The buffers stay allocated: the parent's IO thread may have been in the middle of replacing one. */
    for (int file = 0; file < NB_FILES; file++) close(outputs->sinks[file].fd);
}
