/* The properties of one client. The file has one set for producers and consumers alike, and librdkafka has rules
 * between properties, so the file's values are fitted to each client and to our own. */
#pragma once

#include "common/config/config.h"

/* Gives name -> text. `defaults` is name, value, ..., NULL. The file overrides them, except for the sizes of a
 * producer's messages and batches, which the caller works out from the file and the topics. */
json_t *kafka_properties(const struct kafka_config *kafka, bool is_consumer, const char *const *defaults);

/* The number that the file gives for a property, or else `fallback`. */
int64_t kafka_property_number(const struct kafka_config *kafka, const char *name, int64_t fallback);

/* A list of sentences, one for each of the file's properties that no client takes as it is written. */
json_t *kafka_property_warnings(const struct kafka_config *kafka);
