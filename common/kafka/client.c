#include "common/kafka/client.h"

#include "common/json.h"
#include "common/kafka/properties.h"
#include "common/kafka/tokens.h"
#include "common/log.h"
#include "common/task.h"

#include <pthread.h>
#include <stdio.h>
#include <syslog.h>

enum {
    SCRAM_WORKS_FROM = 0x020601ff,
    DESTROY_SECONDS = 3,
};

struct kafka_client {
    rd_kafka_t *handle;
    const struct kafka_config *kafka;
    void *owner;
    bool scram_is_broken;
    pthread_mutex_t lock;
    char last_logged[400];
};

/* librdkafka logs every failed attempt from its own threads. Instead of printing those messages, keep the last one for
 * kafka_failed(). */
static void remember_log_message(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    struct kafka_client *client = rd_kafka_opaque(handle);

    /* Newer versions log a count of the brokers that are down after each error, which would replace the real cause. */
    if (!client || level > LOG_WARNING || text_equal(facility, "CONFWARN") || strstr(text, "brokers are down"))
        return;
    pthread_mutex_lock(&client->lock);
    snprintf(client->last_logged, sizeof client->last_logged, "%s", text);
    pthread_mutex_unlock(&client->lock);
}

static bool set_property(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *error)
{
    char cause[256]; /* may quote the value, so it is not shown */

    return rd_kafka_conf_set(conf, name, value, cause, sizeof cause) == RD_KAFKA_CONF_OK ||
           error_set(error, ERROR_USAGE, "librdkafka refuses the property %s", name);
}

static bool start(struct kafka_client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                  const struct kafka_config *kafka, const char *const *defaults, struct error *error)
{
    AUTO_JSON json_t *properties = kafka_properties(kafka, type == RD_KAFKA_CONSUMER, defaults);
    char cause[512];

    kafka_supply_tokens(conf, properties);
    each_member (name, value, properties) {
        if (!set_property(conf, name, json_string_value(value), error))
            return false;
        if (strstr(name, "sasl.mechanism") && strcasestr(json_string_value(value), "SCRAM"))
            client->scram_is_broken = rd_kafka_version() < SCRAM_WORKS_FROM;
    }
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, remember_log_message);
    rd_kafka_conf_enable_sasl_queue(conf, 1);
    client->handle = rd_kafka_new(type, conf, cause, sizeof cause);
    if (!client->handle) {
        error_record(error, ERROR_USAGE, "starting a Kafka client: %s", cause);
        return error_remedy(error, "Correct kafka.properties in the file");
    }
    /* OAUTHBEARER tokens are refreshed through a queue, and most of our calls block without polling any queue, so let
     * librdkafka's background thread serve it. With other mechanisms there is no queue, and this fails harmlessly. */
    rd_kafka_error_destroy(rd_kafka_sasl_background_callbacks_enable(client->handle));
    return true;
}

struct kafka_client *kafka_client_create(rd_kafka_type_t type, rd_kafka_conf_t *conf, const struct kafka_config *kafka,
                                         const char *const *defaults, void *owner, struct error *error)
{
    struct kafka_client *client = allocate(1, sizeof *client);

    client->kafka = kafka;
    client->owner = owner;
    pthread_mutex_init(&client->lock, NULL);
    if (start(client, type, conf, kafka, defaults, error))
        return client;
    rd_kafka_conf_destroy(conf);
    kafka_client_destroy(client);
    return NULL;
}

static void *destroy(void *argument)
{
    struct kafka_client *client = argument;

    if (client->handle)
        rd_kafka_destroy(client->handle);
    pthread_mutex_destroy(&client->lock);
    free(client);
    return NULL;
}

/* After a broker crashes, rd_kafka_destroy() may wait for ever for one of its own threads, so it runs on a thread that
 * we can abandon. The client has stopped working by then, so abandoning it only leaks its memory. */
void kafka_client_destroy(struct kafka_client *client)
{
    pthread_t thread;

    if (!client)
        return;
    if (pthread_create(&thread, NULL, destroy, client) != 0) {
        destroy(client);
    } else if (!thread_join_within(thread, DESTROY_SECONDS)) {
        log_warning("Kafka", "a client did not close within %d s, and is left behind", DESTROY_SECONDS);
        pthread_detach(thread);
    }
}

rd_kafka_t *kafka_handle(const struct kafka_client *client)
{
    return client->handle;
}

const struct kafka_config *kafka_config_of(const struct kafka_client *client)
{
    return client->kafka;
}

void *kafka_owner(void *opaque)
{
    return ((struct kafka_client *)opaque)->owner;
}

bool kafka_failed(struct kafka_client *client, const char *attempt, const char *cause, struct error *error)
{
    pthread_mutex_lock(&client->lock);
    error_record(error, ERROR_SERVER, "Kafka: %s: %s%s%s", attempt, cause, *client->last_logged ? "; " : "",
                 client->last_logged);
    client->last_logged[0] = '\0';
    pthread_mutex_unlock(&client->lock);
    error->is_from_sink = true;
    if (client->scram_is_broken)
        return error_remedy(error, "librdkafka %s cannot do SCRAM with Kafka 4: use 2.6.1 or later, or PLAIN over TLS",
                            rd_kafka_version_str());
    return error_remedy(error, "Check the brokers, their ACLs, and kafka.properties in the file");
}

rd_kafka_topic_t *kafka_open_topic(struct kafka_client *client, const char *name, struct error *error)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client->handle, name, NULL);
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code =
        topic ? rd_kafka_metadata(client->handle, 0, topic, &metadata, KAFKA_TIMEOUT_MS) : rd_kafka_last_error();

    if (!code) {
        rd_kafka_metadata_destroy(metadata);
        return topic;
    }
    if (topic)
        rd_kafka_topic_destroy(topic);
    kafka_failed(client, name, rd_kafka_err2str(code), error);
    return NULL;
}

char *kafka_transactional_id(const char *prefix, const char *source)
{
    return text_format("%s.relay.%s", prefix, source);
}

char *kafka_group_name(const char *prefix, const char *store, bool building)
{
    return text_format("%s.%s.%s", prefix, building ? "build" : "store", store);
}
