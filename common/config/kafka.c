#include "common/config/kafka.h"

#include "common/config/values.h"

#include <ctype.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <strings.h>

enum {
    MAX_PARTITIONS = 1024,
    MAX_PROPERTIES = 200,
};

/* The file may not set these, because our guarantees depend on them. Some are aliases of each other in librdkafka. */
static const char *const reserved_properties[] = {
    "acks",
    "auto.commit.enable",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "partition.assignment.strategy",
    "request.required.acks",
    "transactional.id",
};

static char *lower_case(const char *text)
{
    char *lower = text_copy(text);

    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}

/* librdkafka lists its properties only as a Markdown table. The names are in the first column. */
static json_t *property_names(void)
{
    AUTO_FREE char *table = NULL;
    size_t size = 0;
    FILE *output = open_memstream(&table, &size);
    json_t *names = json_array();

    if (!output)
        abort();
    rd_kafka_conf_properties_show(output);
    fclose(output);
    for (char *rest = table, *row = NULL; (row = strsep(&rest, "\n")) != NULL;)
        if (islower((unsigned char)*row) && strchr(row, '|'))
            json_array_append_new(names, json_stringn(row, strcspn(row, " |")));
    return names;
}

static bool check_not_reserved(const char *name, int line, struct error *error)
{
    const char *bare = strncmp(name, "topic.", strlen("topic.")) == 0 ? name + strlen("topic.") : name;

    for (size_t at = 0; at < COUNT_OF(reserved_properties); at++)
        if (text_equal(bare, reserved_properties[at]))
            return mistake(error, line, "Remove it. `kafka.prefix` sets how group and transactional ids start.",
                           "outdex sets `%s` itself, because its guarantees depend on it", name);
    /* Validating this property would already load the libraries. */
    if (text_equal(name, "plugin.library.paths"))
        return mistake(error, line, "Remove it.", "outdex loads no librdkafka plugins");
    return true;
}

static bool check_property(const char *name, const char *text, int line, struct error *error)
{
    char reason[512] = "";

    if (!check_not_reserved(name, line, error))
        return false;
    rd_kafka_conf_t *trial = rd_kafka_conf_new();
    rd_kafka_conf_res_t outcome = rd_kafka_conf_set(trial, name, text, reason, sizeof reason);
    rd_kafka_conf_destroy(trial);

    if (outcome == RD_KAFKA_CONF_UNKNOWN) {
        AUTO_JSON json_t *names = property_names();
        return mistake_unknown(error, line, "librdkafka property", name, names);
    }
    /* The reason cannot reveal a password: librdkafka quotes only invalid numbers and choices, and any text is a valid
     * password. The reason may be cut in the middle of a UTF-8 character, though. */
    AUTO_JSON json_t *whole_reason = json_string(reason);
    if (outcome != RD_KAFKA_CONF_OK)
        return mistake(error, line, "See CONFIGURATION.md in librdkafka's documentation.",
                       "librdkafka %s refuses `%s`: %s", rd_kafka_version_str(), name,
                       whole_reason ? reason : "invalid value");
    return true;
}

static bool check_topic_setting(const char *name, const char *text, int line, struct error *error)
{
    if (text_equal(name, "cleanup.policy") && !text_equal(text, "compact"))
        return mistake(error, line, "Remove it.",
                       "`cleanup.policy` must be `compact`, or the topic could not rebuild an index");
    return true;
}

static bool add_pair(json_t *pairs, const char *name, json_t *value, int line, struct error *error)
{
    if (json_object_get(pairs, name))
        return mistake(error, line, "Keep one of the two.", "`%s` is repeated", mistake_safe_name(name));
    json_object_set(pairs, name, value);
    return true;
}

typedef bool pair_check(const char *name, const char *text, int line, struct error *error);

/* Gives {name: text}. */
static bool read_pairs(const struct setting *setting, const struct node *node, pair_check *check, json_t **value,
                       struct error *error)
{
    AUTO_JSON json_t *pairs = NULL;

    *value = json_object();
    if (!read_map(setting, node, &pairs, error))
        return false;
    each_item (pair, pairs) {
        AUTO_FREE char *name = lower_case(member_text(pair, "name"));
        int line = (int)member_integer(pair, "line");

        if (!add_pair(*value, name, json_object_get(pair, "text"), line, error) ||
            !check(name, member_text(pair, "text"), line, error))
            return false;
    }
    return true;
}

static bool is_set_to(const json_t *properties, const char *name, const char *value)
{
    return member_text(properties, name) && strcasecmp(member_text(properties, name), value) == 0;
}

/* With OAUTHBEARER, a client that has no built-in source of tokens waits for ever for the application to supply one. */
static bool check_token_source(const json_t *properties, int line, struct error *error)
{
    const char *unsigned_tokens = member_text(properties, "enable.sasl.oauthbearer.unsecure.jwt");
    bool wants_tokens = is_set_to(properties, "sasl.mechanism", "OAUTHBEARER") ||
                        is_set_to(properties, "sasl.mechanisms", "OAUTHBEARER");
    bool uses_sasl = is_set_to(properties, "security.protocol", "sasl_ssl") ||
                     is_set_to(properties, "security.protocol", "sasl_plaintext");

    if (!wants_tokens || !uses_sasl || is_set_to(properties, "sasl.oauthbearer.method", "oidc") ||
        (unsigned_tokens && strpbrk(unsigned_tokens, "tT1")))
        return true;
    return mistake(error, line, "Set `sasl.oauthbearer.method: oidc`, which needs a librdkafka built with curl.",
                   "OAUTHBEARER has nowhere to get its tokens from");
}

static bool read_properties(const struct setting *setting, const struct node *node, json_t **value, struct error *error)
{
    if (!read_pairs(setting, node, check_property, value, error))
        return false;
    const char *servers = member_text(*value, "bootstrap.servers");
    if (!servers || !*servers)
        return setting_expects(setting, node, "`bootstrap.servers` among them", error);
    return check_token_source(*value, node->line, error);
}

/* Whether the value is an explicit `null` or `~`. An empty value does not count, since it is more likely a typing
 * error, such as an unquoted comma in the previous value. */
static bool is_left_out(const struct member *member)
{
    return member->value->kind == NODE_SCALAR && node_is_null(member->value) && *member->value->text;
}

/* Gives {name: text}, or null for a setting that is left to the broker. */
static bool read_topic_config(const struct setting *setting, const struct node *node, json_t **value,
                              struct error *error)
{
    if (node->kind != NODE_MAP)
        return read_pairs(setting, node, check_topic_setting, value, error);

    AUTO_FREE struct member *members = allocate(node->count, sizeof *members);
    struct node given = *node;

    given.members = members;
    given.count = 0;
    for (size_t at = 0; at < node->count; at++)
        if (!is_left_out(&node->members[at]))
            members[given.count++] = node->members[at];
    if (!read_pairs(setting, &given, check_topic_setting, value, error))
        return false;
    for (const struct member *member = node->members; member < node->members + node->count; member++) {
        AUTO_FREE char *name = lower_case(member->key->text);

        if (is_left_out(member) && !add_pair(*value, name, json_null(), member->key->line, error))
            return false;
    }
    return true;
}

static bool read_prefix(const struct setting *setting, const struct node *node, json_t **value, struct error *error)
{
    return read_text(setting, node, value, error) && check_kafka_safe_name(node->text, node->line, error);
}

static const struct setting pair_value = {"text", read_text, .environment = true, .example = "name: value"};

/* clang-format off */
const struct setting kafka_settings[] = {
    {"prefix", read_prefix, "outdex", .environment = true, .example = "outdex"},
    {"partitions", read_integer, .environment = true, .least = 1, .most = MAX_PARTITIONS, .example = "4"},
    {"replication", read_integer, .environment = true, .least = 1, .most = INT16_MAX, .example = "3"},
    {"topic_config", read_topic_config, "", .each = &pair_value, .most = MAX_PROPERTIES,
     .example = "{min.insync.replicas: 2}"},
    {"properties", read_properties, .required = true, .secret = true, .each = &pair_value, .most = MAX_PROPERTIES,
     .example = "{bootstrap.servers: \"kafka:9092\"}"},
    {0},
};
/* clang-format on */
