#include "relay/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/platform.h"

enum { READ_BYTES = 1 << 16 };

bool nb_bytes_reserve(nb_bytes *buffer, size_t more) {
    if (buffer->capacity - buffer->size >= more) return true;
    if (more > SIZE_MAX / 4 - buffer->size) return false;
    size_t capacity = 2 * buffer->size + more;
    unsigned char *grown = realloc(buffer->bytes, capacity);
    if (!grown) return false;
    buffer->bytes = grown;
    buffer->capacity = capacity;
    return true;
}

/* Moves `*at` past the messages that have come whole, and gives where the last whole group ends, or 0. */
static size_t find_groups(const nb_bytes *received, size_t *at) {
    size_t end = 0;
    for (nb_message message; received->size - *at >= sizeof message;) {
        memcpy(&message, received->bytes + *at, sizeof message);
        if (received->size - *at - sizeof message < message.size) break;
        *at += sizeof message + message.size;
        if (!message.more_follow) end = *at;
    }
    return end;
}

static void deliver(const nb_receiver *receiver, const unsigned char *bytes, size_t size) {
    nb_message message;
    for (size_t at = 0; at < size; at += sizeof message + message.size) {
        memcpy(&message, bytes + at, sizeof message);
        receiver->take(receiver->self, &message, bytes + at + sizeof message);
    }
    receiver->caught_up(receiver->self);
}

static void *read_messages(void *argument) {
    nb_link *link = argument;
    nb_bytes received = {0};
    size_t seen = 0;
    while (nb_bytes_reserve(&received, READ_BYTES)) {
        ssize_t count =
            recv(link->descriptor, received.bytes + received.size, received.capacity - received.size, 0);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) break;
        received.size += (size_t)count;
        size_t taken = find_groups(&received, &seen);
        if (!taken) continue;
        deliver(&link->receiver, received.bytes, taken);
        received.size -= taken;
        seen -= taken;
        memmove(received.bytes, received.bytes + taken, received.size);
    }
    shutdown(link->descriptor, SHUT_RDWR);
    free(received.bytes);
    return NULL;
}

static void write_all(int descriptor, const nb_bytes *buffer) {
    for (size_t at = 0; at < buffer->size;) {
        ssize_t count = send(descriptor, buffer->bytes + at, buffer->size - at, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) return; /* the reader sees it too */
        if (count > 0) at += (size_t)count;
    }
}

static void *write_messages(void *argument) {
    nb_link *link = argument;
    nb_bytes writing = {0};
    pthread_mutex_lock(&link->lock);
    while (!link->is_closing) {
        if (!link->waiting.size) {
            pthread_cond_wait(&link->has_work, &link->lock);
            continue;
        }
        nb_bytes full = link->waiting;
        link->waiting = writing;
        pthread_mutex_unlock(&link->lock);
        write_all(link->descriptor, &full);
        writing = (nb_bytes){.bytes = full.bytes, .capacity = full.capacity};
        pthread_mutex_lock(&link->lock);
    }
    pthread_mutex_unlock(&link->lock);
    free(writing.bytes);
    return NULL;
}

static void stop_writer(nb_link *link) {
    pthread_mutex_lock(&link->lock);
    link->is_closing = true;
    pthread_cond_signal(&link->has_work);
    pthread_mutex_unlock(&link->lock);
    shutdown(link->descriptor, SHUT_RDWR);
    pthread_join(link->writer, NULL);
}

int nb_link_open(nb_link *link, int descriptor, nb_receiver receiver) {
    *link = (nb_link){.descriptor = descriptor,
                      .receiver = receiver,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .has_work = PTHREAD_COND_INITIALIZER};
    int error = nb_thread_start(&link->writer, "npubench send", write_messages, link);
    if (error) return error;
    error = nb_thread_start(&link->reader, "npubench recv", read_messages, link);
    if (error) stop_writer(link);
    return error;
}

void nb_link_close(nb_link *link) {
    stop_writer(link);
    pthread_join(link->reader, NULL);
    pthread_mutex_lock(&link->lock); /* another link's reader may be sending */
    free(link->waiting.bytes);
    link->waiting = (nb_bytes){0};
    pthread_mutex_unlock(&link->lock);
}

static void append(nb_bytes *buffer, const void *bytes, size_t size) {
    if (size) memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
}

void nb_link_send(nb_link *link, nb_message message, const void *first, size_t first_size, const void *rest) {
    pthread_mutex_lock(&link->lock);
    if (!link->is_closing && nb_bytes_reserve(&link->waiting, sizeof message + message.size)) {
        append(&link->waiting, &message, sizeof message);
        append(&link->waiting, first, first_size);
        append(&link->waiting, rest, message.size - first_size);
    } else {
        shutdown(link->descriptor, SHUT_RDWR);
    }
    pthread_mutex_unlock(&link->lock);
    if (!message.more_follow) pthread_cond_signal(&link->has_work);
}
