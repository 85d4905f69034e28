/* OAUTHBEARER's unsigned tokens. librdkafka 2.0 can make them too, but crashes when the first is due for renewal. */
#pragma once

#include <jansson.h>
#include <librdkafka/rdkafka.h>

/* If `properties` asks librdkafka for such tokens, removes that, and has `conf` get them from us. */
void kafka_supply_tokens(rd_kafka_conf_t *conf, json_t *properties);
