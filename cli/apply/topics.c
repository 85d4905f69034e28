#include "cli/apply/topics.h"

#include "common/kafka/properties.h"
#include "common/kafka/topic_names.h"
#include "common/kafka/topics.h"

enum {
    USUAL_PARTITIONS = 4,
    MOST_TABLES_WITH_USUAL_PARTITIONS = 25,
};

/* Several partitions let workers share a table. With many tables, workers can share the tables instead. More partitions
 * would then only cost time: librdkafka writes each partition with its own request, and lists all in every fetch. */
static int partitions_of_new_topics(const struct kafka_config *kafka, size_t table_count)
{
    if (kafka->partitions)
        return kafka->partitions;
    return table_count <= MOST_TABLES_WITH_USUAL_PARTITIONS ? USUAL_PARTITIONS : 1;
}

/* The number of partitions that was first applied, or 0. It stays in force, since a key must never change partition. */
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
    if (!kafka_check_compacted(found, error))
        return false;
    if (found->partitions < partitions) {
        error_record(error, ERROR_USAGE, "topic %s has fewer than its %d partitions", found->name, partitions);
        return error_remedy(error, "Add the partitions, or delete the topic and apply again");
    }
    if (!json_object_size(found->settings))
        plan_warn(plan, json_sprintf(KAFKA_SETTINGS_UNKNOWN, found->name));
    each_member (name, wanted, plan->config->kafka->topic_config) {
        const json_t *present = json_object_get(found->settings, name);

        if (json_is_string(wanted) && present && !json_equal(wanted, present))
            plan_warn(plan, json_sprintf("topic %s exists with another %s, which is left as it is", found->name, name));
    }
    return true;
}

/* Adds the table's topic to the plan, and to `definition`, which is the JSON of a table or an index. */
static bool assign_topic(struct plan *plan, const char *table, const json_t *names, struct topic_descriptions existing,
                         json_t *definition, struct error *error)
{
    const struct kafka_config *kafka = plan->config->kafka;
    const char *topic = member_text(names, table);
    const struct topic_description *found = topic_descriptions_find(existing, topic);
    int partitions = applied_partitions(plan, table, topic);

    if (!partitions)
        partitions = found ? found->partitions : partitions_of_new_topics(kafka, json_object_size(names));
    if (kafka->partitions && partitions != kafka->partitions)
        plan_warn(plan, json_sprintf("topic %s keeps its %d partition%s; for another number, change kafka.prefix too",
                                     topic, partitions, partitions == 1 ? "" : "s"));
    if (!plan_find_topic(plan, topic))
        list_add(plan->topics, (struct plan_topic){text_copy(topic), partitions, .is_new = !found});
    json_object_set_new(definition, "topic", json_string(topic));
    json_object_set_new(definition, "partitions", json_integer(partitions));
    return !found || check_topic(plan, found, partitions, error);
}

/* Chooses between the table's two possible topic names. A topic that is already in use keeps its name. `taken` has the
 * names that a new topic must not clash with. */
static json_t *choose_name(const struct plan *plan, const char *table, const json_t *taken)
{
    AUTO_FREE char *first = kafka_topic_name(plan->config->kafka->prefix, table);
    AUTO_FREE char *second = kafka_topic_second_name(plan->config->kafka->prefix, table);

    if (applied_partitions(plan, table, first))
        return json_string(first);
    if (json_object_get(taken, second))
        return json_string(second);
    each_member (name, unused, taken)
        if (kafka_topic_names_clash(first, name))
            return json_string(second);
    return json_string(first);
}

/* Returns an object of table -> topic. */
static json_t *choose_names(const struct plan *plan, struct error *error)
{
    AUTO_JSON json_t *taken = kafka_list_topics(plan->kafka, error);

    if (!taken)
        return NULL;
    /* A topic that was applied but has been deleted will be created again, so its name is taken too. */
    each (source, plan->databases)
        each (table, source->applied_tables)
            if (table->definition.topic)
                json_object_set_new(taken, table->definition.topic, json_true());

    json_t *names = json_object();
    each (index, plan->indexes) {
        json_t *name = choose_name(plan, index->definition.table, taken);

        json_object_set_new(taken, json_string_value(name), json_true());
        json_object_set_new(names, index->definition.table, name);
    }
    return names;
}

static bool describe_existing(const struct plan *plan, const json_t *names, struct topic_descriptions *existing,
                              struct error *error)
{
    AUTO_NAMES struct names topics = {0};

    each_member (table, topic, names)
        list_add(topics, json_string_value(topic));
    return kafka_describe_topics(plan->kafka, topics, existing, error);
}

bool topics_plan(struct plan *plan, struct error *error)
{
    AUTO_TOPICS struct topic_descriptions existing = {0};
    AUTO_JSON json_t *warnings = kafka_property_warnings(plan->config->kafka);

    each_item (warning, warnings)
        plan_warn(plan, json_incref(warning));
    plan->kafka = kafka_client_create(RD_KAFKA_PRODUCER, rd_kafka_conf_new(), plan->config->kafka, NULL, NULL, error);

    AUTO_JSON json_t *names = plan->kafka ? choose_names(plan, error) : NULL;
    if (!names || !describe_existing(plan, names, &existing, error))
        return false;
    each (index, plan->indexes)
        if (!assign_topic(plan, index->definition.table, names, existing, index->definition.json, error))
            return false;
    each (source, plan->databases)
        each (table, source->wanted_tables)
            if (!assign_topic(plan, table->name, names, existing, table->definition.json, error))
                return false;
    return true;
}
