#include "cli/command.h"
#include "common/log.h"
#include "daemon/daemon.h"

static bool run_daemon(const struct invocation *invocation, struct error *error)
{
    const char *only = flag_text(invocation, "only"), *format = flag_text(invocation, "log-format");
    const char *listen = flag_text(invocation, "listen") ? flag_text(invocation, "listen") : invocation->config->listen;

    if (only && !text_equal(only, "relay") && !text_equal(only, "worker"))
        return error_set(error, ERROR_USAGE, "--only takes relay or worker, not \"%s\"", only);
    if (text_equal(only, "worker") && !invocation->config->kafka) {
        error_record(error, ERROR_USAGE, "with no broker there is no worker apart from the relay");
        return error_remedy(error, "Leave out --only, or add a `kafka` section");
    }
    if (format && !text_equal(format, "text") && !text_equal(format, "json"))
        return error_set(error, ERROR_USAGE, "--log-format takes text or json, not \"%s\"", format);
    if (text_equal(format, "json") || flag_is_set(invocation, "json"))
        log_use_json();
    return daemon_run(invocation->config,
                      (struct daemon_options){.runs_relays = !text_equal(only, "worker"),
                                              .runs_workers = !text_equal(only, "relay"),
                                              .listen = text_equal(listen, "none") ? NULL : listen,
                                              .command_line = invocation->command_line},
                      error);
}

const struct command run_command = {
    .name = "run",
    .summary = "Keep the indexes current, until SIGTERM",
    .flags = (const struct flag[]){{"only", "relay|worker", "do one half of the work (needs Kafka)"},
                                   {"listen", "HOST:PORT", "serve metrics, health and the status page here; or `none`"},
                                   {"log-format", "text|json", "the form of each line of the log"},
                                   {"json", NULL, "the same as --log-format json"},
                                   {0}},
    .run = run_daemon,
};
