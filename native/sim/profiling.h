/* The simulator's profiling calls. */
#pragma once
#include "prof/acl_prof.h"
#include "sim/sim.h"

#define NB_SIM_DECLARE(result, name, parameters, arguments) result nb_sim_##name parameters;
NB_PROF_FUNCTIONS(NB_SIM_DECLARE)
#undef NB_SIM_DECLARE
