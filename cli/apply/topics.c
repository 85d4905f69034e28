#include "cli/apply/plan.h"

#include "common/json.h"

/* A key's partition never changes, so the count that was first applied stands. Returns 0 if none was. */
static int64_t applied_partitions(const struct plan *plan, const char *table, const char *topic)
{
    each_site (site, plan) {
        const json_t *spec = site->role == ROLE_SOURCE ? json_object_get(site->existing, table) : NULL;

        if (text_equal(member_text(spec, "topic"), topic))
            return member_integer(spec, "partitions");
    }
    return 0;
}

static bool check_topic(struct plan *plan, const char *topic, const json_t *found, int64_t partitions,
                        struct error *error)
{
    const json_t *settings = json_object_get(found, "settings");

    if (!text_equal(member_text(settings, "cleanup.policy"), "compact")) {
        error_record(error, ERROR_USAGE,
                     "topic %s exists with a cleanup.policy other than compact, so it would lose rows", topic);
        return error_remedy(error, "Set that policy, or choose another kafka.prefix");
    }
    if (member_integer(found, "partitions") < partitions) {
        error_record(error, ERROR_USAGE, "topic %s has fewer than its %" PRId64 " partitions", topic, partitions);
        return error_remedy(error, "Add the partitions, or delete the topic and apply again");
    }
    each_member (name, value, plan->config->kafka->topic_config)
        if (!json_equal(value, json_object_get(settings, name)))
            plan_warn(plan, json_sprintf("topic %s exists with another %s, which is left as it is", topic, name));
    return true;
}

static bool settle_topic(struct plan *plan, const char *table, const json_t *descriptions, json_t *target,
                         struct error *error)
{
    const struct kafka_config *kafka = plan->config->kafka;
    AUTO_FREE char *topic = kafka_topic_name(kafka->prefix, table);
    const json_t *found = json_object_get(descriptions, topic);
    int64_t partitions = applied_partitions(plan, table, topic);

    if (!partitions)
        partitions = found ? member_integer(found, "partitions") : kafka->partitions;
    if (partitions != kafka->partitions)
        plan_warn(plan,
                  json_sprintf("topic %s keeps its %" PRId64 " partitions; for another number, change kafka.prefix too",
                               topic, partitions));
    if (!found)
        json_object_set_new(plan->new_topics, topic, json_integer(partitions));
    json_object_set_new(plan->topics, topic, json_true());
    json_object_set_new(target, "topic", json_string(topic));
    json_object_set_new(target, "partitions", json_integer(partitions));
    return !found || check_topic(plan, topic, found, partitions, error);
}

bool plan_topics(struct plan *plan, struct error *error)
{
    const struct kafka_config *kafka = plan->config->kafka;
    AUTO_JSON json_t *names = json_array();

    each_member (name, index, plan->indexes) {
        AUTO_FREE char *topic =
            kafka_topic_name(kafka->prefix, member_text(json_object_get(index, "definition"), "table"));

        json_array_append_new(names, json_string(topic));
    }
    plan->kafka = kafka_client_create(RD_KAFKA_PRODUCER, rd_kafka_conf_new(), kafka, NULL, NULL, error);

    AUTO_JSON json_t *descriptions = plan->kafka ? kafka_describe_topics(plan->kafka, names, error) : NULL;
    if (!descriptions)
        return false;
    each_member (name, index, plan->indexes) {
        json_t *definition = json_object_get(index, "definition");

        if (!settle_topic(plan, member_text(definition, "table"), descriptions, definition, error))
            return false;
    }
    each_site (site, plan)
        each_member (table, spec, site->wanted)
            if (!settle_topic(plan, table, descriptions, spec, error))
                return false;
    return true;
}
