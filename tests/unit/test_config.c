/* Files that load, and what they load as. */
#include "common/json.h"
#include "tests/unit/config_text.h"
#include "tests/unit/unit.h"

#include <iconv.h>

#define SOURCE "sources:\n  main: postgresql:///shop\n"
#define INDEX SOURCE "indexes:\n  ix:\n    table: t\n"

static struct config *config;

static void unload(void)
{
    config_destroy(config);
    config = NULL;
}

static void load(const char *text)
{
    struct error error = {0};

    unload();
    config = config_from_bytes(text, strlen(text), &error);
    ck_assert_msg(config, "line %d: %s", error.line, error.message);
}

/* `expected` has single quotes for JSON's double ones. */
static void assert_json(const json_t *actual, const char *expected)
{
    AUTO_FREE char *text = text_copy(expected);
    AUTO_FREE char *found = json_text(actual);

    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    AUTO_JSON json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    ck_assert_msg(json_equal(actual, value), "found %s, not %s", found, text);
}

static const json_t *first_index(const char *setting)
{
    return json_object_get(json_array_get(config->indexes_json, 0), setting);
}

START_TEST(the_smallest_file_gets_the_defaults)
{
    load(SOURCE "indexes:\n  by_town: {table: customers, key: [town]}\n");
    ck_assert_uint_eq(config->store_count, 1);
    ck_assert_str_eq(config_store(config, "main")->url, "postgresql:///shop");
    ck_assert_int_eq(config_source(config, "main")->line, 2);
    ck_assert_ptr_null(config_source(config, "other"));
    ck_assert_ptr_null(config->kafka);
    ck_assert_str_eq(config->listen, "127.0.0.1:9464");
    ck_assert_int_eq(config->max_lag_ms, 60000);
    ck_assert_int_eq(config->max_outbox, 50000000);
    ck_assert_int_eq(config->backfill_rate, 0);
    ck_assert_int_eq(config->workers, 1);
    assert_json(config->tables_json, "[]");
    assert_json(
        config->indexes_json,
        "[{'name': 'by_town', 'table': 'customers', 'include': [], 'compute': [], 'readers': [], 'unique': false,"
        "  'key': [{'name': 'town', 'descending': false}], 'stores': ['main'],"
        "  'lines': {'name': 4, 'table': 4, 'key': 4}}]");
}

START_TEST(process_settings)
{
    load(SOURCE "indexes: {}\nlisten: None\nmax_lag: 5m\nmax_outbox: 1_000\nbackfill_rate: '20000'\nworkers: 3\n");
    assert_json(config->indexes_json, "[]");
    ck_assert_str_eq(config->listen, "none");
    ck_assert_int_eq(config->max_lag_ms, 300000);
    ck_assert_int_eq(config->max_outbox, 1000);
    ck_assert_int_eq(config->backfill_rate, 20000);
    ck_assert_int_eq(config->workers, 3);
    load(SOURCE "indexes:\nlisten: '[::1]:9000'\n");
    ck_assert_str_eq(config->listen, "[::1]:9000");
}

START_TEST(kafka_defaults)
{
    load(SOURCE "indexes: {}\nkafka:\n  properties:\n    bootstrap.servers: 127.0.0.1:9092\n");
    ck_assert_str_eq(config->kafka->prefix, "outdex");
    ck_assert_int_eq(config->kafka->partitions, 0);
    ck_assert_int_eq(config->kafka->replication, -1);
    ck_assert_int_eq(config->kafka->line, 4);
    assert_json(config->kafka->topic_config, "{}");
}

START_TEST(kafka_settings)
{
    load(SOURCE "indexes: {}\nkafka:\n  prefix: a.b-c\n  partitions: 8\n  replication: 3\n"
                "  topic_config: {cleanup.policy: compact, segment.ms: 100, Max.Message.Bytes: null}\n"
                "  properties: {Bootstrap.Servers: '127.0.0.1:9092', socket.nagle.disable: true}\n");
    ck_assert_str_eq(config->kafka->prefix, "a.b-c");
    ck_assert_int_eq(config->kafka->partitions, 8);
    ck_assert_int_eq(config->kafka->replication, 3);
    assert_json(config->kafka->topic_config,
                "{'cleanup.policy': 'compact', 'segment.ms': '100', 'max.message.bytes': null}");
    assert_json(config->kafka->properties, "{'bootstrap.servers': '127.0.0.1:9092', 'socket.nagle.disable': 'true'}");
}

START_TEST(every_setting_of_an_index_and_a_table)
{
    load("sources: {eu: dbname=eu, us: dbname=us}\n"
         "stores: {x: dbname=x, y: dbname=y}\n"
         "indexes:\n"
         "  lookups.by_actor:\n"
         "    table: film\n"
         "    compute:\n"
         "      z: unnest(actors)\n"
         "      a: lower(z);\n"
         "    key: a\n"
         "    include: ALL\n"
         "    where: a is not null   # a comment\n"
         "    hash_partitions: 8\n"
         "    stores: [Y, x]\n"
         "tables:\n"
         "  film:\n"
         "    identity: film_id\n"
         "    carry: [all]\n"
         "    derive:\n"
         "      actors: >\n"
         "        array(select 1\n"
         "        from film_actor)\n"
         "    watch: {film_actor: select changed.film_id}\n"
         "  other: {sources: us}\n");
    assert_json(config->indexes_json,
                "[{'name': 'lookups.by_actor', 'table': 'film', 'key': [{'name': 'a', 'descending': false}],"
                "  'compute': [{'name': 'z', 'sql': 'unnest(actors)', 'line': 7},"
                "              {'name': 'a', 'sql': 'lower(z)', 'line': 8}],"
                "  'include': 'all', 'where': 'a is not null', 'hash_partitions': 8,"
                "  'readers': [], 'unique': false, 'stores': ['y', 'x'],"
                "  'lines': {'name': 4, 'table': 5, 'compute': 6, 'key': 9, 'include': 10, 'where': 11,"
                "            'hash_partitions': 12, 'stores': 13}}]");
    assert_json(config->tables_json,
                "[{'name': 'film', 'sources': ['eu', 'us'], 'identity': ['film_id'], 'carry': ['all'],"
                "  'derive': [{'name': 'actors', 'sql': 'array(select 1 from film_actor)', 'line': 19}],"
                "  'watch': [{'name': 'film_actor', 'sql': 'select changed.film_id', 'line': 22}],"
                "  'lines': {'name': 15, 'identity': 16, 'carry': 17, 'derive': 18, 'watch': 22}},"
                " {'name': 'other', 'sources': ['us'], 'carry': [], 'derive': [], 'watch': [],"
                "  'lines': {'name': 23, 'sources': 23}}]");
}

static const struct {
    const char *written, *name;
    bool descending;
} key_columns[] = {
    {"createdAt desc", "createdAt", true},
    {"a   DESC", "a", true},
    {"a Asc", "a", false},
    {"desc", "desc", false},
    {"short_desc", "short_desc", false},
    {"desc desc", "desc", true},
    {"'\"a desc\"'", "\"a desc\"", false},
    {"'\"a b\" desc'", "\"a b\"", true},
    {"null", "null", false},
    {"no", "no", false},
};

START_TEST(key_directions)
{
    AUTO_FREE char *text = text_format(INDEX "    key: [%s]\n", key_columns[_i].written);

    load(text);
    const json_t *column = json_array_get(first_index("key"), 0);
    ck_assert_str_eq(member_text(column, "name"), key_columns[_i].name);
    ck_assert(member_flag(column, "descending") == key_columns[_i].descending);
}

static const struct {
    const char *written, *sql;
} whole_sql[] = {
    {"\"doc #>> '{a}' = 'x'\" # comment", "doc #>> '{a}' = 'x'"},
    {"doc#>>'{a}' = 'x'", "doc#>>'{a}' = 'x'"},
    {">\n      doc #>> '{a}' = 'x'\n    # comment", "doc #>> '{a}' = 'x'"},
    {"a = ')(' # it's a comment", "a = ')('"},
    {"a > 2  # 2 is too small", "a > 2"},
    {"a\n    #include: [b]", "a"},
    {"a #", "a"},
    {"a = '${HOME}'", "a = '${HOME}'"},
};

START_TEST(sql_arrives_whole)
{
    AUTO_FREE char *text = text_format(INDEX "    key: a\n    where: %s\n", whole_sql[_i].written);

    load(text);
    ck_assert_str_eq(json_string_value(first_index("where")), whole_sql[_i].sql);
}

START_TEST(variables_are_replaced_once)
{
    setenv("URL", "postgresql:///shop\n", 1);
    setenv("SECRET", "${URL} #x", 1);
    setenv("COUNT", "12", 1);
    load("sources:\n  main: ${URL}\nindexes: {}\nkafka:\n  partitions: ${COUNT}\n  properties:\n"
         "    bootstrap.servers: 127.0.0.1:${COUNT}${COUNT}\n    sasl.password: ${SECRET}\n    client.id: $$a$${b}\n");
    ck_assert_str_eq(config->sources[0].url, "postgresql:///shop");
    ck_assert_int_eq(config->kafka->partitions, 12);
    assert_json(config->kafka->properties,
                "{'bootstrap.servers': '127.0.0.1:1212', 'sasl.password': '${URL} #x', 'client.id': '$$a${b}'}");
}

START_TEST(aliases_and_merges)
{
    load(SOURCE "indexes:\n  one: &base {table: t, key: a, include: &extra [x, y]}\n"
                "  two: {key: b, <<: *base}\ntables:\n  t: {carry: *extra}\n");
    const json_t *two = json_array_get(config->indexes_json, 1);
    assert_json(json_object_get(two, "key"), "[{'name': 'b', 'descending': false}]");
    assert_json(json_object_get(two, "include"), "['x', 'y']");
    assert_json(json_object_get(json_array_get(config->tables_json, 0), "carry"), "['x', 'y']");
}

static const struct {
    const char *encoding, *text;
} spellings[] = {
    {"UTF-8", "sources:\r\n  main: dbname=a\r\nindexes:\r\n  ix:\r\n    table: caf\u00e9\r\n    key: a\r\n"},
    {"UTF-8", "\ufeffsources:\n  main: dbname=a\nindexes:\n  ix:\n    table: caf\u00e9\n    key: a"},
    {"UTF-16LE", "\ufeffsources:\r\n  main: dbname=a\r\nindexes:\r\n  ix:\r\n    table: caf\u00e9\r\n    key: a\r\n"},
    {"UTF-16BE", "\ufeffsources:\n  main: dbname=a\nindexes:\n  ix:\n    table: caf\u00e9\n    key: a\n"},
    {"UTF-8", "Sources:\n  main: dbname=a\nINDEXES:\n  ix:\n    Table: caf\u00e9  \n    KEY: [a]\n\n---\n"},
    {"UTF-8", "{\"sources\":\n\t{\"main\": \"dbname=a\"},\n\"indexes\":\n\t{\"ix\": {\n\"table\": \"caf\\u00e9\",\n"
              "\"key\": [\"a\"]}}}"},
};

static struct config *load_encoded(const char *text, const char *encoding, struct error *error)
{
    char bytes[1024], *output = bytes, *input = (char *)text;
    size_t room = sizeof bytes, size = strlen(text);
    iconv_t converter = iconv_open(encoding, "UTF-8");

    ck_assert_uint_eq(iconv(converter, &input, &size, &output, &room), 0);
    iconv_close(converter);
    return config_from_bytes(bytes, sizeof bytes - room, error);
}

START_TEST(other_spellings_give_the_same)
{
    struct error error = {0};

    config = load_encoded(spellings[_i].text, spellings[_i].encoding, &error);
    ck_assert_msg(config, "line %d: %s", error.line, error.message);
    assert_json(config->indexes_json,
                "[{'name': 'ix', 'table': 'caf\u00e9', 'key': [{'name': 'a', 'descending': false}],"
                "  'include': [], 'compute': [], 'readers': [], 'unique': false, 'stores': ['main'],"
                "  'lines': {'name': 4, 'table': 5, 'key': 6}}]");
}

static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE"};

START_TEST(cut_sql_is_found_in_any_encoding)
{
    struct error error = {0};

    ck_assert_ptr_null(load_encoded("\ufeff# \u00e9\u4e2d\U0001F600\r\n" INDEX "    key: a\r\n    where: b #> c\r\n",
                                    encodings[_i], &error));
    ck_assert_int_eq(error.line, 8);
    ck_assert_ptr_nonnull(strstr(error.message, "cut"));
}

START_TEST(the_sample_file_loads_with_every_setting_switched_on)
{
    char text[8192] = "";
    FILE *sample = fopen("deploy/outdex.sample.yaml", "re");

    ck_assert_ptr_nonnull(sample);
    ck_assert_uint_lt(fread(text, 1, sizeof text, sample), sizeof text);
    fclose(sample);
    load(text);
    ck_assert_ptr_null(config->kafka);

    /* Prose has one blank after the sign. */
    for (char *sign = text; (sign = strstr(sign + 1, "\n#")) != NULL;)
        if (sign[2] != ' ' || sign[3] == ' ')
            sign[1] = '\n';
    setenv("US_URL", "dbname=us", 1);
    setenv("KAFKA_PASSWORD", "secret", 1);
    setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=films;AccountKey=c2VjcmV0", 1);
    load(text);
    ck_assert_ptr_nonnull(config->kafka);
    ck_assert_uint_eq(json_array_size(config->indexes_json), 2);
    ck_assert_uint_eq(json_array_size(config->tables_json), 2);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, unload);
    tcase_add_test(tests, the_smallest_file_gets_the_defaults);
    tcase_add_test(tests, process_settings);
    tcase_add_test(tests, kafka_defaults);
    tcase_add_test(tests, kafka_settings);
    tcase_add_test(tests, every_setting_of_an_index_and_a_table);
    tcase_add_test(tests, variables_are_replaced_once);
    tcase_add_test(tests, aliases_and_merges);
    tcase_add_test(tests, the_sample_file_loads_with_every_setting_switched_on);
    add_table_test(tests, key_directions, key_columns);
    add_table_test(tests, sql_arrives_whole, whole_sql);
    add_table_test(tests, other_spellings_give_the_same, spellings);
    add_table_test(tests, cut_sql_is_found_in_any_encoding, encodings);
}
