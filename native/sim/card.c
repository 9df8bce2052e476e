/* What a card says about itself. */
#include <stdio.h>

#include "sim/sim.h"

const char *nb_sim_aclrtGetSocName(void) {
    return nb_sim.options.soc_name ? nb_sim.options.soc_name : "Ascend310P3";
}

nb_acl_status nb_sim_aclrtGetDeviceCount(uint32_t *count) {
    if (!nb_sim.is_initialised) return nb_sim_not_initialised();
    *count = nb_sim.options.device_count;
    return NB_ACL_OK;
}

nb_acl_status nb_sim_aclrtGetRunMode(int *mode) {
    if (!nb_sim.is_initialised) return nb_sim_not_initialised();
    *mode = nb_sim.options.runs_on_chip ? NB_ACL_RUNS_ON_DEVICE : NB_ACL_RUNS_ON_HOST;
    return NB_ACL_OK;
}

nb_acl_status nb_sim_aclrtGetMemInfo(int kind, size_t *available, size_t *total) {
    const nb_sim_device *device = nb_sim_current_device();
    if (!device) return nb_sim_no_context();
    /* The 310 chips have DDR, which also answers for HBM. The others have only HBM. */
    bool has_kind = kind == NB_ACL_HBM || (kind == NB_ACL_DDR && nb_sim_chip_is("Ascend310"));
    *total = has_kind ? nb_sim.options.memory_bytes : 0;
    *available = has_kind ? *total - device->used_bytes : 0;
    return NB_ACL_OK;
}

/* No release of CANN has these versions. */
nb_acl_status nb_sim_aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch) {
    *major = 0;
    *minor = 1;
    *patch = 0;
    return NB_ACL_OK;
}

// NOLINTNEXTLINE(readability-non-const-parameter): AscendCL's signature
nb_acl_status nb_sim_aclsysGetVersionStr(char *package, char *version) {
    if (!package || !version) return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "the package or the text is NULL");
    (void)snprintf(version, NB_ACL_MAX_NAME, "0.1.0-simulated");
    return NB_ACL_OK;
}
