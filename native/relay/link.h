/* Messages over a stream socket. Sending never waits for the peer: one thread writes, and another reads.
 * Both ends are the same build of npubench on a little-endian machine, so messages are plain structs. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    /* To a worker. */
    NB_MESSAGE_ORDER,
    NB_MESSAGE_FLUSH,
    NB_MESSAGE_END,
    /* From one. */
    NB_MESSAGE_ANSWER,
    NB_MESSAGE_FAILED_SAMPLE, /* its bytes are the reason */
    NB_MESSAGE_FAILED_SYSTEM, /* likewise */
    NB_MESSAGE_ENDED
} nb_message_kind;

typedef struct {
    uint32_t kind;
    /* A group ends with the first message without it, and is taken in as one. Otherwise a batch could be
     * split. */
    uint32_t more_follow;
    uint64_t id;   /* the sample's, in the coordinator's test */
    uint64_t size; /* of the bytes that follow */
    union {
        struct {
            int64_t due_ns; /* on the worker's clock */
            uint32_t index;
            uint8_t scenario;
            uint8_t wants_data;
        } order;
        struct {
            int64_t start_after_ns, issue_delay_ns, first_token_ns, latency_ns, tokens;
            uint64_t
                token_size; /* the first so many bytes are the first token's, and the rest the answer's */
        } answer;
    };
} nb_message;

typedef struct {
    unsigned char *bytes;
    size_t size, capacity;
} nb_bytes;

/* False when memory is out. */
bool nb_bytes_reserve(nb_bytes *buffer, size_t more);

/* The reading thread calls these. `caught_up` follows one or more whole groups, whose bytes last until it
 * returns. */
typedef struct {
    void *self;
    void (*take)(void *self, const nb_message *message, const unsigned char *bytes);
    void (*caught_up)(void *self);
} nb_receiver;

typedef struct {
    int descriptor;
    nb_receiver receiver;
    pthread_t reader, writer;
    pthread_mutex_t lock; /* guards the next two */
    nb_bytes waiting;
    bool is_closing;
    pthread_cond_t has_work;
} nb_link;

/* Returns 0 or an errno. A link that breaks, or runs out of memory, shuts its socket down and goes quiet:
 * whoever watches the socket reports that. */
int nb_link_open(nb_link *link, int descriptor, nb_receiver receiver);
void nb_link_close(nb_link *link);

/* Any thread. `message.size` bytes follow it: `first_size` from `first`, and the others from `rest`. */
void nb_link_send(nb_link *link, nb_message message, const void *first, size_t first_size, const void *rest);
