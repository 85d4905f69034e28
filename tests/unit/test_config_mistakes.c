/* Files that are refused: each with its line, its cause and a remedy, and never with a password. */
#include "common/json.h"
#include "tests/unit/config_text.h"
#include "tests/unit/unit.h"

#define SOURCE "sources:\n  main: dbname=shop\n"
#define URL "indexes: {}\nsources:\n  main: "                                      /* ends in line 3 */
#define TOP SOURCE "indexes: {}\n"                                                 /* 3 lines */
#define INDEX SOURCE "indexes:\n  ix:\n    table: t\n    key: a\n"                 /* 6 lines */
#define KAFKA TOP "kafka:\n  properties:\n    bootstrap.servers: 127.0.0.1:9092\n" /* 6 lines */
#define SIXTY_FOUR "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

static const struct {
    const char *text;
    int line;
    const char *says; /* in the message or the remedy */
} mistakes[] = {
    {"", 1, "no settings"},
    {"# only a comment\n---\n", 1, "no settings"},
    {"- a\n", 1, "a map of settings"},
    {SOURCE, 1, "`indexes` is missing"},
    {"indexes: {}\n", 1, "`sources` is missing"},
    {"indexes: {}\nsources: {}\n", 2, "at least one"},
    {TOP "---\nlisten: none\n", 5, "second YAML document"},
    {TOP "\tlisten: none\n", 4, "Indent with spaces"},
    {TOP "# caf\xe9 x\n", 4, "UTF-8"},
    {TOP "[a]: b\n", 4, "where a name should"},
    {TOP "max_lags: 1s\n", 4, "nearest valid name is `max_lag`"},
    {TOP "Indexes: {}\n", 4, "repeated from line 3"},
    {TOP "max_lag: 0\n", 4, "duration"},
    {TOP "max_outbox: 1,000\n", 4, "whole number"},
    {TOP "max_outbox: 99999999999999999999\n", 4, "whole number"},
    {TOP "workers: 0\n", 4, "from 1 to 64"},
    {TOP "listen: 9464\n", 4, "HOST:PORT"},
    {TOP "listen: localhost:65536\n", 4, "HOST:PORT"},
    {TOP "listen: ::1:9464\n", 4, "HOST:PORT"},
    {TOP "listen: *nowhere\n", 4, "anchor"},
    {TOP "tables: &loop {a: *loop}\n", 4, "anchor"},
    {TOP "tables: {t: {<<: 1}}\n", 4, "one map"},
    {TOP "tables:\n  t:\n    sources: [mian]\n", 6, "nearest valid name is `main`"},
    {TOP "tables:\n  t:\n    identity: []\n", 6, "at least one"},
    {SOURCE "  main: dbname=b\nindexes: {}\n", 3, "repeated from line 2"},
    {SOURCE "  other: dbname=b\nindexes: {}\n", 1, "`stores` is missing"},
    {SOURCE "  my shard: dbname=b\n", 3, "safe in Kafka"},
    {SOURCE "  " SIXTY_FOUR ": dbname=b\n", 3, "1 to 48"},
    {SOURCE "indexes:\n  " SIXTY_FOUR ": {table: t, key: a}\n", 4, "63 bytes"},
    {SOURCE "indexes:\n  ix:\n    table: t\n", 5, "`key` is missing"},
    {SOURCE "indexes:\n  ix: {table: t, key: [a, a desc]}\n", 4, "`a` is repeated"},
    {SOURCE "indexes:\n  ix: {table: t, key: [a desc nulls last]}\n", 4, "NULLs"},
    {SOURCE "indexes:\n  ix: {table: t, key: a, where: b in (1, 2)}\n", 4, "holds a comma"},
    {SOURCE "indexes:\n  ix: {table: t, key: a, compute: {c: left(b, 2)}}\n", 4, "holds a comma"},
    {INDEX "    inclde: [b]\n", 7, "nearest valid name is `include`"},
    {INDEX "    include: b, c\n", 7, "between brackets"},
    {INDEX "    include: [[b]]\n", 7, "a name"},
    {INDEX "    hash_partitions: 1025\n", 7, "from 1 to 1024"},
    {INDEX "    stores: [other]\n", 7, "unknown store `other`"},
    {INDEX "    stores: [main, MAIN]\n", 7, "repeated"},
    {INDEX "stores: {x: dbname=x, y: dbname=y}\n", 4, "several stores"},
    {INDEX "    where:\n", 7, "expected SQL"},
    {INDEX "    where: ' ; '\n", 7, "expected SQL"},
    {INDEX "    where: !deleted\n", 7, "tag"},
    {INDEX "    where: \"a\\0b\"\n", 7, "NUL"},
    {INDEX "    where: \"Done\" is true\n", 7, "Quote the whole"},
    {INDEX "    where: doc #>> '{a}' = 'b'\n", 7, "cut this SQL"},
    {INDEX "    where: doc\n      #>> '{a}' = 'b'\n", 7, "cut this SQL"},
    {INDEX "    where: title = 'the # sign'\n", 7, "cut this SQL"},
    {INDEX "    where: (a # b) = 0\n", 7, "cut this SQL"},
    {INDEX "    compute:\n      c: flags # 4\n", 8, "cut this SQL"},
    {INDEX "    compute:\n      c: doc #- '{a}'\n", 8, "cut this SQL"},
    {URL "${UNSET_VARIABLE}\n", 3, "UNSET_VARIABLE is not set"},
    {URL "\n", 3, "`main` has no value"},
    {URL "${EMPTY}\n", 3, "empty"},
    {URL "${LATIN1}\n", 3, "not UTF-8"},
    {URL "password=${hunter2\n", 3, "starts no variable"},
    {URL "hunter2\n", 3, "connection string"},
    {URL "password=a hunter2=b\n", 3, "connection string"},
    {URL "mysql://app:hunter2@localhost/shop\n", 3, "connection string"},
    {URL "postgresql://app:%hunter2@localhost/shop\n", 3, "%25"},
    {URL "postgresql://app:a@hunter2@localhost/shop\n", 3, "%40"},
    {URL "postgresql://app:1/hunter2@localhost/shop\n", 3, "%2F"},
    {URL "postgresql://app:hunter2\n", 3, "connection string"},
    {URL "{password: hunter2}\n", 3, "connection string"},
    {"sources: postgresql://app:hunter2@localhost/shop\n", 1, "a map"},
    {"sources: {main: password=a,hunter2}\n", 1, "holds a comma"},
    {"sources: {main:postgresql://app:hunter2@localhost/shop}\n", 1, "blank after the colon"},
    {"postgresql://app:hunter2@localhost/shop: main\n", 1, "unknown setting"},
    {TOP "kafka:\n", 4, "`properties` is missing"},
    {TOP "kafka:\n  properties: {client.id: a}\n", 5, "bootstrap.servers"},
    {KAFKA "    sasl.pasword: hunter2\n", 7, "nearest valid name is `sasl.password`"},
    {KAFKA "    sasl.jaas.config: hunter2\n", 7, "JAAS"},
    {KAFKA "    security.protocol: tls\n", 7, "refuses `security.protocol`"},
    {KAFKA "    BOOTSTRAP.SERVERS: 127.0.0.1:1\n", 7, "repeated"},
    {KAFKA "    plugin.library.paths: none\n", 7, "no librdkafka plugins"},
    {KAFKA "    security.protocol: SASL_SSL\n    sasl.mechanism: OAUTHBEARER\n", 6, "nowhere to get its tokens"},
    {KAFKA "  topic_config: {segment.ms: 1, segment.ms: null}\n", 7, "repeated"},
    {KAFKA "  topic_config: {segment.ms}\n", 7, "has no value"},
    {KAFKA "  prefix: a/b\n", 7, "safe in Kafka"},
    {KAFKA "  partitions: 0\n", 7, "from 1 to 1024"},
    {KAFKA "  topic_config: {cleanup.policy: 'compact,delete'}\n", 7, "must be `compact`"},
};

static void assert_refused(const char *text, size_t size, int line, const char *says)
{
    struct error error = {0};

    ck_assert_msg(!config_from_bytes(text, size, &error), "loaded %.300s", text);
    AUTO_FREE char *report = text_format("%s. %s", error.message, error.remedy);
    ck_assert_msg(error.line == line && strstr(report, says), "line %d: %s", error.line, report);
    ck_assert_int_eq(error.kind, ERROR_USAGE);
    ck_assert_str_ne(error.remedy, "");
    ck_assert_msg(!strstr(report, "hunter2"), "a password in: %s", report);
}

START_TEST(mistakes_are_explained)
{
    setenv("EMPTY", "", 1);
    setenv("LATIN1", "dbname=caf\xe9", 1);
    assert_refused(mistakes[_i].text, strlen(mistakes[_i].text), mistakes[_i].line, mistakes[_i].says);
}

static const char *const reserved[] = {
    "group.id",
    "transactional.id",
    "isolation.level",
    "enable.idempotence",
    "enable.auto.commit",
    "auto.offset.reset",
    "enable.partition.eof",
    "partition.assignment.strategy",
    "acks",
    "topic.acks",
    "request.required.acks",
    "Group.Id",
};

START_TEST(reserved_properties_are_refused)
{
    AUTO_FREE char *text = text_format(KAFKA "    %s: 1\n", reserved[_i]);

    assert_refused(text, strlen(text), 7, "guarantees");
}

START_TEST(a_raw_nul_is_refused)
{
    static const char text[] = INDEX "    where: a\0b\n";

    assert_refused(text, sizeof text - 1, 7, "control characters");
}

START_TEST(an_unreadable_file_is_refused)
{
    struct error error = {0};

    ck_assert_ptr_null(config_load("/", &error));
    ck_assert_str_eq(error.message, "cannot read /: Is a directory");
    ck_assert_ptr_null(config_load("/nonexistent/outdex.yaml", &error));
    ck_assert_str_eq(error.message, "cannot read /nonexistent/outdex.yaml: No such file or directory");
    ck_assert_int_eq(error.kind, ERROR_USAGE);
}

/* `before`, then numbered members that end in `member`, then `after`. */
static const struct limit {
    const char *before, *member, *after;
    int most;
} limits[] = {
    {"{indexes: {}, stores: {s: dbname=s}, sources: {", ": dbname=a", "}}", 256},
    {"{indexes: {}, sources: {s: dbname=s}, stores: {", ": dbname=a", "}}", 64},
    {"{sources: {s: dbname=s}, indexes: {", ": {table: t, key: a}", "}}", 1000},
    {"{sources: {s: dbname=s}, indexes: {ix: {table: t, key: [", "", "]}}}", 32},
    {"{sources: {s: dbname=s}, indexes: {}, tables: {t: {watch: {", ": select 1", "}}}}", 99},
};

static char *file_with_members(const struct limit *limit, int count)
{
    char *text = NULL;
    size_t size = 0;
    FILE *output = open_memstream(&text, &size);

    fputs(limit->before, output);
    for (int number = 0; number < count; number++)
        fprintf(output, "n%d%s, ", number, limit->member);
    fputs(limit->after, output);
    fclose(output);
    return text;
}

START_TEST(limits_are_exact)
{
    AUTO_FREE char *full = file_with_members(&limits[_i], limits[_i].most);
    AUTO_FREE char *over = file_with_members(&limits[_i], limits[_i].most + 1);
    AUTO_FREE char *says = text_format("limit of %d", limits[_i].most);
    struct error error = {0};
    struct config *config = config_from_bytes(full, strlen(full), &error);

    ck_assert_msg(config, "%s", error.message);
    config_destroy(config);
    assert_refused(over, strlen(over), 1, says);
}

START_TEST(deep_and_large_files_are_refused)
{
    size_t most = 1 << 20;
    AUTO_FREE char *text = memset(allocate(most + 2, 1), '[', most + 1);

    assert_refused(text, most, 1, "16 levels");
    assert_refused(text, most + 1, 0, "1 MiB");
}

START_TEST(an_alias_bomb_is_refused)
{
    AUTO_FREE char *text = text_copy("[&a0 x");

    for (int level = 0; level < 64; level++) {
        AUTO_FREE char *longer = text_format("%s, &a%d [*a%d, *a%d]", text, level + 1, level, level);
        text_replace(&text, longer);
    }
    assert_refused(text, strlen(text), 1, "aliases written out");
}

void add_tests(TCase *tests)
{
    add_table_test(tests, mistakes_are_explained, mistakes);
    add_table_test(tests, reserved_properties_are_refused, reserved);
    add_table_test(tests, limits_are_exact, limits);
    tcase_add_test(tests, a_raw_nul_is_refused);
    tcase_add_test(tests, an_unreadable_file_is_refused);
    tcase_add_test(tests, deep_and_large_files_are_refused);
    tcase_add_test(tests, an_alias_bomb_is_refused);
}
