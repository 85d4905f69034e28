#include "export/azure/tables.h"

#include "export/azure/batches.h"

enum {
    FULL_PAGE = 1000, /* the most that the service gives */
    SMALL_PAGE = 10,
    LARGE_REPLY_BYTES = 8 << 20,
};

struct lone_request {
    struct azure_table *table;
    struct exchange exchange;
    bool has_begun;
};

static struct exchange *begin_request(void *context)
{
    struct lone_request *request = context;
    bool has_begun = request->has_begun;

    request->has_begun = true;
    return has_begun ? NULL : &request->exchange;
}

static void end_request(void *context, struct exchange *exchange)
{
    (void)context;
    (void)exchange;
}

static bool goes_on(void *request)
{
    return azure_table_goes_on(((struct lone_request *)request)->table);
}

static struct answer send_request(struct lone_request *request)
{
    http_run(request->table->http, 1, (struct http_work){request, begin_request, end_request, goes_on});
    return answer_of(&request->exchange);
}

static void request_finish(struct lone_request *request)
{
    exchange_finish(&request->exchange);
}

#define AUTO_REQUEST __attribute__((cleanup(request_finish)))

/* Finds out which service this is, since an endpoint's name need not tell. They answer differently when asked for a
 * table that does not exist. Only Table Storage has shared access signatures. */
static bool identify_service(struct azure_table *table, struct error *error)
{
    AUTO_REQUEST struct lone_request request = {table, .exchange.method = "GET"};

    if (table->account.signature)
        table->service = SERVICE_TABLE_STORAGE;
    if (table->service)
        return true;
    account_address(&table->account, &request.exchange, "OutdexNoSuchTable()", "$top=1");
    struct answer answer = send_request(&request);
    if (answer.status != 404 && !answer_is_success(answer))
        return answer_failed(table, &request.exchange, answer, error);
    table->service = text_equal(answer.code, "ResourceNotFound") ? SERVICE_COSMOS : SERVICE_TABLE_STORAGE;
    return true;
}

static bool write_entities(struct target *target, struct entity_write *writes, size_t count, struct error *error)
{
    return identify_service((struct azure_table *)target, error) && azure_write(target, writes, count, error);
}

static bool create_table(struct target *target, struct error *error)
{
    struct azure_table *table = (struct azure_table *)target;
    AUTO_REQUEST struct lone_request request = {table, .exchange.method = "POST"};
    AUTO_JSON json_t *body = json_pack("{ss}", "TableName", table->settings.table);
    AUTO_FREE char *text = json_text(body);

    account_address(&table->account, &request.exchange, "Tables", "");
    exchange_add_header(&request.exchange, "Content-Type", "application/json");
    buffer_printf(&request.exchange.body, "%s", text);
    struct answer answer = send_request(&request);
    return answer_is_success(answer) || text_equal(answer.code, "TableAlreadyExists") ||
           (table->service == SERVICE_COSMOS && answer.status == 409) ||
           answer_failed(table, &request.exchange, answer, error) || error_wrap(error, "creating the table");
}

/* The cursor is the part of the next page's query that carries the continuation tokens. The second may be absent. */
static char *cursor_after(const struct exchange *exchange)
{
    const char *partition = member_text(exchange->reply_headers, "x-ms-continuation-nextpartitionkey");
    const char *row = member_text(exchange->reply_headers, "x-ms-continuation-nextrowkey");
    struct buffer cursor = {0};

    if (!partition)
        return NULL;
    buffer_printf(&cursor, "&NextPartitionKey=");
    url_append(&cursor, partition);
    if (row) {
        buffer_printf(&cursor, "&NextRowKey=");
        url_append(&cursor, row);
    }
    return cursor.data;
}

static enum owner_mark mark_of(const struct azure_table *table, const json_t *entity)
{
    const char *owner = member_text(entity, OWNER_PROPERTY);

    return !owner ? MARK_NONE : text_equal(owner, table->settings.owner) ? MARK_OURS : MARK_ANOTHERS;
}

static bool scan(struct target *target, const char *cursor, size_t most, struct found_page *page, struct error *error)
{
    struct azure_table *table = (struct azure_table *)target;
    AUTO_REQUEST struct lone_request request = {table, .exchange.method = "GET"};
    AUTO_FREE char *resource = text_format("%s()", table->settings.table);
    AUTO_FREE char *query =
        text_format("$top=%zu%s", most < table->page_size ? most : table->page_size, cursor ? cursor : "");

    if (!identify_service(table, error))
        return false;
    account_address(&table->account, &request.exchange, resource, query);
    struct answer answer = send_request(&request);
    size_t bytes = request.exchange.reply.length;
    if (bytes > LARGE_REPLY_BYTES) /* An entity may have a megabyte. */
        table->page_size = SMALL_PAGE;
    else if (bytes < LARGE_REPLY_BYTES / 4 && answer.status && most >= table->page_size)
        table->page_size = 2 * table->page_size < FULL_PAGE ? 2 * table->page_size : FULL_PAGE;
    if (!answer_is_success(answer))
        return answer_failed(table, &request.exchange, answer, error);

    AUTO_JSON json_t *reply =
        json_loadb(request.exchange.reply.data, bytes, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_is_array(json_object_get(reply, "value")))
        return error_set(error, ERROR_SERVER, "%s answered with no list of entities", target->address);
    each_item (found, json_object_get(reply, "value")) {
        if (!member_text(found, "PartitionKey") || !member_text(found, "RowKey"))
            return error_set(error, ERROR_SERVER, "%s answered with an entity that has no keys", target->address);
        list_add(page->entities, (struct found_entity){text_copy(member_text(found, "PartitionKey")),
                                                       text_copy(member_text(found, "RowKey")),
                                                       azure_entity_content(found), mark_of(table, found)});
    }
    page->cursor = cursor_after(&request.exchange);
    return true;
}

static char *content_of(const struct target *target, const struct entity *entity)
{
    const struct azure_table *table = (const struct azure_table *)target;
    AUTO_JSON json_t *encoded = azure_entity_encode(entity, table->settings.owner, table->service);

    return azure_entity_content(encoded);
}

static void destroy(struct target *target)
{
    struct azure_table *table = (struct azure_table *)target;

    http_destroy(table->http);
    account_finish(&table->account);
    free(target->address);
    free(table);
}

struct target *azure_tables_open(struct target_settings settings, struct error *error)
{
    struct azure_table *table = allocate(1, sizeof *table);

    *table = (struct azure_table){{write_entities, scan, create_table, content_of, .destroy = destroy},
                                  settings,
                                  .http = http_create(),
                                  .most_at_once = AZURE_MOST_AT_ONCE,
                                  .page_size = FULL_PAGE};
    if (!account_parse(settings.export->address, &table->account, error)) {
        destroy(&table->target);
        return NULL;
    }
    table->target.address = text_format("%s/%s", table->account.endpoint, settings.table);
    return &table->target;
}
