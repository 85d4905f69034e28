/* After a switchover our slot is left on the former primary, where it holds back WAL for ever. A thread drops it, if
 * that server is among the hosts of the source's connection string. Until then `status` has a notice. */
#pragma once

#include "common/config/config.h"

struct former_slot;

struct former_slot *former_slot_start(const struct endpoint *source);
/* Call it after stop_request(). */
void former_slot_stop(struct former_slot *former);
/* Call this when the slot has been opened, since the source may have become the primary since the last time. */
void former_slot_look(struct former_slot *former);
