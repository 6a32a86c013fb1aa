/* Rounding a layer's weights a group at a time.
 *
 * A group's scale and zero point are chosen when its turn comes, for the values with which it would best make up for
 * the groups before it. Several grids are tried, each by rounding the whole group, and the best gets the scale that
 * suits its codes by least squares. */
#ifndef QN_JOBS_CALIBRATE_GPTQ_GROUP_ROUNDING_H
#define QN_JOBS_CALIBRATE_GPTQ_GROUP_ROUNDING_H

#include "jobs/calibrate/gptq/system.h"

/* Sets the layer's scales and zero points, and its float weights to what their codes stand for. */
qn_status qn_round_groups(qn_node *layer, const qn_site *site, const qn_site_system *system, qn_multiplier *multiplier);

#endif
