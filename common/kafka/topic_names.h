/* What a table's topic is called. */
#pragma once

#include <stdbool.h>

/* The caller frees these. The second name is for when Kafka would take the first for another topic's. */
char *kafka_topic_name(const char *prefix, const char *table);
char *kafka_topic_second_name(const char *prefix, const char *table);

/* Whether the names differ, but only in `.` and `_`. Kafka refuses to hold both. */
bool kafka_topic_names_clash(const char *one, const char *other);
