/* AscendCL's exported names, one for each row of the table. The linker picks those of each library. */
#include "sim/library/library.h"

/* npubench marks results as simulated when the library that it opened has this symbol. */
const int npubench_simulated_ascendcl = 1;

// NOLINTBEGIN(bugprone-macro-parentheses): types and parameter lists
#define EXPORT_STATUS(result, name, parameters, arguments)                               \
    result name parameters {                                                             \
        nb_library_call call = nb_library_begin(#name, true);                            \
        return nb_library_end(call, call.is_made ? nb_sim_##name arguments : NB_ACL_OK); \
    }

/* These fail by giving NULL or 0. */
#define EXPORT_VALUE(result, name, parameters, arguments)          \
    result name parameters {                                       \
        nb_library_call call = nb_library_begin(#name, false);     \
        nb_library_end(call, NB_ACL_OK);                           \
        return call.is_made ? nb_sim_##name arguments : (result)0; \
    }
// NOLINTEND(bugprone-macro-parentheses)

NB_ACL_STATUS_FUNCTIONS(EXPORT_STATUS)
NB_ACL_CARD_STATUS_FUNCTIONS(EXPORT_STATUS)
NB_ACL_OPTIONAL_FUNCTIONS(EXPORT_STATUS)
NB_ACL_VALUE_FUNCTIONS(EXPORT_VALUE)
NB_ACL_CARD_VALUE_FUNCTIONS(EXPORT_VALUE)
