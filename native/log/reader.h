/* Reads events.bin record by record. api.h opens and closes the reader. */
#pragma once
#include "log/kinds.h"

/* Gives the next record of a kind that this build knows, with this build's fields; one that the file lacks
 * is 0. The record lasts until the next call. Returns false after the last whole record, or at damage. */
bool nb_reader_next(nb_reader *reader, nb_record *record);

/* From now on, passes over the records of this kind without decoding them. */
void nb_reader_skip(nb_reader *reader, nb_record_kind kind);

const nb_log_origin *nb_reader_origin(const nb_reader *reader);

/* As nb_reader_open, on a readable file that the reader then owns, even when it fails. */
nb_reader *nb_reader_adopt(int fd, char *error, size_t error_size);
