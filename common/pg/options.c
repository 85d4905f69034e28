#include "common/pg/options.h"

#include "common/buffer.h"
#include "common/json.h"

/* PQconninfoParse() ignores service files and the environment, and PQconndefaults() ignores a service that the URL
 * names. libpq combines all three only when it begins to connect. The invalid target_session_attrs makes it stop just
 * after that, before it looks up a host. */
PQconninfoOption *options_of_url(const char *url)
{
    const char *const keywords[] = {"dbname", "target_session_attrs", NULL};
    const char *const values[] = {url, "invalid", NULL};
    PGconn *unopened = PQconnectStartParams(keywords, values, 1);
    PQconninfoOption *options = PQconninfo(unopened);

    PQfinish(unopened);
    return options;
}

const char *option_value(const PQconninfoOption *options, const char *keyword)
{
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (text_equal(option->keyword, keyword) && option->val)
            return option->val;
    return "";
}

static size_t count_items(const char *list)
{
    size_t count = 1;

    for (; *list; list++)
        count += *list == ',';
    return count;
}

size_t options_count_hosts(const char *url)
{
    PQconninfoOption *options = options_of_url(url);
    size_t count = count_items(option_value(options, *option_value(options, "hostaddr") ? "hostaddr" : "host"));

    PQconninfoFree(options);
    return count;
}

static void append_option(struct buffer *text, const char *keyword, const char *value, size_t length)
{
    buffer_printf(text, "%s='", keyword);
    for (size_t i = 0; i < length; i++)
        buffer_printf(text, "%s%c", value[i] == '\'' || value[i] == '\\' ? "\\" : "", value[i]);
    buffer_printf(text, "' ");
}

char *options_for_host(const char *url, size_t place)
{
    PQconninfoOption *options = options_of_url(url);
    struct buffer text = {0};

    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        const char *value = option->val;
        bool is_list = text_equal(option->keyword, "host") || text_equal(option->keyword, "hostaddr") ||
                       text_equal(option->keyword, "port");

        /* A single port stands for all hosts. */
        for (size_t i = 0; value && is_list && i < place && strchr(value, ','); i++)
            value = strchr(value, ',') + 1;
        if (value)
            append_option(&text, option->keyword, value, is_list ? strcspn(value, ",") : strlen(value));
    }
    buffer_printf(&text, "target_session_attrs=any");
    PQconninfoFree(options);
    return text.data;
}
