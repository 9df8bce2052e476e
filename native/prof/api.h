/* AscendCL's profiling calls, from CANN's libraries or from the simulator. One thread at a time makes them.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cann/api.h"

typedef struct nb_prof nb_prof;

/* Looks each function up in the libraries that `cann` has loaded; NULL takes the simulator's instead.
 * Gives NULL if the host is out of memory. */
nb_prof *nb_prof_open(const nb_cann *cann);
void nb_prof_free(nb_prof *prof);

/* Any function may be missing. A call below that needs a missing one gives 200007, as torch_npu's do. */
bool nb_prof_has(const nb_prof *prof, const char *function);

/* Each int is AscendCL's status. */
int nb_prof_init(const nb_prof *prof, const char *folder);
int nb_prof_finalize(const nb_prof *prof);
int nb_prof_set_config(const nb_prof *prof, int type, const char *value);
int nb_prof_register_device_callback(const nb_prof *prof);
int nb_prof_start_dump(const nb_prof *prof, const char *folder);
int nb_prof_stop_dump(const nb_prof *prof);

/* `prof` holds one config, which the next four use. */
int nb_prof_create_config(nb_prof *prof, uint32_t *devices, uint32_t count, int metrics, uint64_t mask);
int nb_prof_warm_up(const nb_prof *prof);
int nb_prof_start(const nb_prof *prof);
int nb_prof_stop(const nb_prof *prof);
int nb_prof_destroy_config(nb_prof *prof);

/* False too if the query is missing or fails. */
bool nb_prof_has_feature(const nb_prof *prof, const char *name);

/* This thread's device, or -1 if it has no device or no context. */
int32_t nb_prof_current_device(const nb_prof *prof);
int nb_prof_set_device(const nb_prof *prof, int32_t device);
int nb_prof_reset_device(const nb_prof *prof, int32_t device);
int nb_prof_synchronize_device(const nb_prof *prof);

const char *nb_prof_recent_error(const nb_prof *prof); /* may be NULL; reading clears it */
