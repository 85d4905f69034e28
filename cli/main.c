#include "cli/command.h"
#include "cli/failure.h"
#include "common/json.h"
#include "common/pg/schema.h"
#include "common/record/wire.h"

#include <curl/curl.h>
#include <getopt.h>
#include <librdkafka/rdkafka.h>
#include <microhttpd.h>
#include <yajl/yajl_version.h>
#include <yaml.h>

enum {
    MOST_FLAGS = 24
};

static const struct command *const commands[] = {
    &apply_command,      &run_command,     &wait_command,   &status_command, &get_command,       &dlq_command,
    &duplicates_command, &rebuild_command, &verify_command, &advise_command, &uninstall_command,
};

static void print_version(void)
{
    printf("outdex %s\nschema version %d, message format %s\n", OUTDEX_VERSION, SCHEMA_VERSION, WIRE_FORMAT);
    printf("libpq %d.%d, librdkafka %s, jansson %s, libyaml %s, libmicrohttpd %s, YAJL %d.%d.%d, libcurl %s\n",
           PQlibVersion() / 10000, PQlibVersion() % 10000, rd_kafka_version_str(), jansson_version_str(),
           yaml_get_version_string(), MHD_get_version(), yajl_version() / 10000, yajl_version() / 100 % 100,
           yajl_version() % 100, curl_version_info(CURLVERSION_NOW)->version);
}

static void print_commands(FILE *out)
{
    fputs("outdex: global secondary indexes for PostgreSQL\n\nUsage: outdex COMMAND [OPTION...]\n\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`outdex COMMAND --help` lists a command's options, and `outdex --version` the versions.\n"
          "Exit status: 0 fine, 1 the answer is no, 2 wrong usage or file, 3 a server could not be used.\n",
          out);
}

static void print_help(const struct command *command)
{
    printf("Usage: outdex %s [OPTION...] %s\n\n%s.\n\n", command->name, command->arguments ? command->arguments : "",
           command->summary);
    printf("  %-26s %s\n", "-c, --config FILE", "the file (default: $OUTDEX_CONFIG, then ./outdex.yaml)");
    for (const struct flag *flag = command->flags; flag->name; flag++) {
        AUTO_FREE char *form = text_format("--%s %s", flag->name, flag->value ? flag->value : "");

        printf("  %-26s %s\n", form, flag->help);
    }
}

static bool check_utf8(const char *text, struct error *error)
{
    AUTO_JSON json_t *valid = json_string(text ? text : "");

    return valid || error_set(error, ERROR_USAGE, "an argument is not UTF-8; give it in that encoding");
}

static bool parse_words(const struct command *command, int count, char **words, struct invocation *invocation,
                        struct error *error)
{
    struct option options[MOST_FLAGS] = {{"config", required_argument, NULL, 'c'}, {"help", no_argument, NULL, 'h'}};
    int found = 0, which = 0;

    for (size_t i = 0; command->flags[i].name; i++)
        options[i + 2] = (struct option){command->flags[i].name, command->flags[i].value != NULL, NULL, 0};
    opterr = 0;
    while ((found = getopt_long(count, words, ":c:h", options, &which)) != -1) {
        if (found == ':')
            return error_set(error, ERROR_USAGE, "%s needs a value", words[optind - 1]);
        if (found == '?' && optopt)
            return error_set(error, ERROR_USAGE, "there is no option -%c; put -- before such a value", optopt);
        if (found == '?')
            return error_set(error, ERROR_USAGE, "%s has no option %s", command->name, words[optind - 1]);
        if (!check_utf8(optarg, error))
            return false;
        json_object_set_new(invocation->flags, options[found ? found == 'h' : which].name,
                            optarg ? json_string(optarg) : json_true());
    }
    if (optind < count && !command->arguments)
        return error_set(error, ERROR_USAGE, "%s takes no argument, but got \"%s\"", command->name, words[optind]);
    for (int i = optind; i < count; i++)
        if (!check_utf8(words[i], error))
            return false;
    invocation->arguments = (struct names){(const char **)words + optind, (size_t)(count - optind)};
    return true;
}

static int execute(const struct command *command, int count, char **words)
{
    AUTO_JSON json_t *flags = json_object();
    struct invocation invocation = {.flags = flags, .command_line = words};
    struct error error = {0};

    if (!parse_words(command, count - 1, words + 1, &invocation, &error)) {
        error_record_remedy(&error, "See `outdex %s --help`", command->name);
        print_failure(NULL, &error);
        return (int)error.kind;
    }
    if (member_flag(flags, "help")) {
        print_help(command);
        return 0;
    }
    const char *path = member_text(flags, "config") ? member_text(flags, "config") : getenv("OUTDEX_CONFIG");
    if (!path || !*path)
        path = "outdex.yaml";

    AUTO_MISTAKES struct mistakes mistakes = {0};
    struct config *config = config_read(path, &mistakes);
    if (!config) {
        print_mistakes(path, mistakes);
        return ERROR_USAGE;
    }
    invocation.config = config;
    bool succeeded = command->run(&invocation, &error);
    config_destroy(config);
    if (!succeeded)
        print_failure(path, &error);
    return succeeded ? 0 : (int)error.kind;
}

int main(int count, char **words)
{
    if (count < 2) {
        print_commands(stderr);
        return ERROR_USAGE;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (text_equal(words[1], commands[i]->name))
            return execute(commands[i], count, words);
    if (text_equal(words[1], "--version")) {
        print_version();
        return 0;
    }
    if (text_equal(words[1], "--help") || text_equal(words[1], "-h") || text_equal(words[1], "help")) {
        print_commands(stdout);
        return 0;
    }
    fprintf(stderr, "outdex: there is no command \"%s\"\n  The command comes first: see `outdex --help`.\n", words[1]);
    return ERROR_USAGE;
}
