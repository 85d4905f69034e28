#include "cli/apply/topics.h"

#include "common/kafka/topics.h"

/* A key's partition must never change, so the count that was first applied stands. Returns 0 if none was. */
static int applied_partitions(const struct plan *plan, const char *table, const char *topic)
{
    each (source, plan->databases) {
        const struct plan_table *applied = plan_tables_find(source->applied_tables, table);

        if (applied && text_equal(applied->definition.topic, topic))
            return applied->definition.partitions;
    }
    return 0;
}

static bool check_topic(struct plan *plan, const struct topic_description *found, int partitions, struct error *error)
{
    if (!found->is_compacted) {
        error_record(error, ERROR_USAGE,
                     "topic %s exists with a cleanup.policy other than compact, so it would lose rows", found->name);
        return error_remedy(error, "Set that policy, or choose another kafka.prefix");
    }
    if (found->partitions < partitions) {
        error_record(error, ERROR_USAGE, "topic %s has fewer than its %d partitions", found->name, partitions);
        return error_remedy(error, "Add the partitions, or delete the topic and apply again");
    }
    each_member (name, value, plan->config->kafka->topic_config)
        if (!json_equal(value, json_object_get(found->settings, name)))
            plan_warn(plan, json_sprintf("topic %s exists with another %s, which is left as it is", found->name, name));
    return true;
}

/* Adds the table's topic to the plan, and to `definition`: the JSON of a table or an index that will go to SQL. */
static bool assign_topic(struct plan *plan, const char *table, struct topic_descriptions existing, json_t *definition,
                         struct error *error)
{
    const struct kafka_config *kafka = plan->config->kafka;
    AUTO_FREE char *topic = kafka_topic_name(kafka->prefix, table);
    const struct topic_description *found = topic_descriptions_find(existing, topic);
    int partitions = applied_partitions(plan, table, topic);

    if (!partitions)
        partitions = found ? found->partitions : kafka->partitions;
    if (partitions != kafka->partitions)
        plan_warn(plan, json_sprintf("topic %s keeps its %d partitions; for another number, change kafka.prefix too",
                                     topic, partitions));
    if (!plan_find_topic(plan, topic))
        list_add(plan->topics, (struct plan_topic){text_copy(topic), partitions, .is_new = !found});
    json_object_set_new(definition, "topic", json_string(topic));
    json_object_set_new(definition, "partitions", json_integer(partitions));
    return !found || check_topic(plan, found, partitions, error);
}

static bool describe_existing(const struct plan *plan, struct topic_descriptions *existing, struct error *error)
{
    AUTO_NAMES struct names names = {0};

    each (index, plan->indexes)
        list_add(names, kafka_topic_name(plan->config->kafka->prefix, index->definition.table));
    bool succeeded = kafka_describe_topics(plan->kafka, names, existing, error);
    each_name (name, names)
        free((char *)name);
    return succeeded;
}

bool topics_plan(struct plan *plan, struct error *error)
{
    AUTO_TOPICS struct topic_descriptions existing = {0};

    plan->kafka = kafka_client_create(RD_KAFKA_PRODUCER, rd_kafka_conf_new(), plan->config->kafka, NULL, NULL, error);
    if (!plan->kafka || !describe_existing(plan, &existing, error))
        return false;
    each (index, plan->indexes)
        if (!assign_topic(plan, index->definition.table, existing, index->definition.json, error))
            return false;
    each (source, plan->databases)
        each (table, source->wanted_tables)
            if (!assign_topic(plan, table->name, existing, table->definition.json, error))
                return false;
    return true;
}
