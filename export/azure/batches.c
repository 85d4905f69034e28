#include "export/azure/batches.h"

#include "common/clock.h"
#include "export/azure/entity.h"

/* Fixed MIME boundaries are safe: a boundary counts only at the start of a line, and our JSON has no line breaks. */
#define BATCH "batch_6f757464-6578-4000-8000-000000000000"
#define CHANGESET "changeset_6f757464-6578-4000-8000-000000000001"

enum {
    MOST_OPERATIONS = 100,
    MOST_BATCH_BYTES = 1900000, /* the service takes 4 MiB, and Cosmos DB 2 MB */
    OPERATION_BYTES = 1000,     /* at most, besides its JSON and its keys */
};

struct operation {
    struct entity_write *write;
    char *json;      /* NULL for a delete */
    bool is_suspect; /* sent by itself, it got 400 Bad Request */
};

/* Neighbouring operations that go in one request. */
struct group {
    struct exchange exchange; /* first, so that a pointer to it is one to its group */
    size_t first, count;
};

struct writing {
    struct azure_table *table;
    LIST_OF(struct operation) operations;
    LIST_OF(struct group *) groups;
    size_t next_group;
    bool is_throttled, is_cut_off;
    struct error failure; /* its kind is 0 if there was none */
};

static void add_group(struct writing *writing, size_t first, size_t count)
{
    struct group *group = allocate(1, sizeof *group);

    *group = (struct group){.first = first, .count = count};
    list_add(writing->groups, group);
}

/* An entity whose key is too long cannot be in the table, so its delete is done without a request. */
static void add_operation(struct writing *writing, struct entity_write *write)
{
    const struct azure_table *table = writing->table;
    AUTO_JSON json_t *encoded =
        write->entity.is_gone ? NULL : azure_entity_encode(&write->entity, table->settings.owner, table->service);

    write->cause = encoded ? azure_entity_objection(encoded, table->service) : NULL;
    if (write->cause)
        write->outcome = WRITE_REFUSED;
    else if (!azure_keys_fit(&write->entity, table->service))
        write->outcome = WRITE_DONE;
    else
        list_add(writing->operations, (struct operation){write, .json = encoded ? json_text(encoded) : NULL});
}

static void form_groups(struct writing *writing)
{
    const char *partition = NULL;
    size_t bytes = 0;

    each (operation, writing->operations) {
        const struct entity *entity = &operation->write->entity;
        size_t percent_encoded = 3 * (strlen(entity->partition_key) + strlen(entity->row_key));
        size_t own = OPERATION_BYTES + percent_encoded + (operation->json ? strlen(operation->json) : 0);

        bytes += own;
        if (!partition || !text_equal(partition, operation->write->entity.partition_key) || bytes > MOST_BATCH_BYTES ||
            writing->groups.items[writing->groups.count - 1]->count == MOST_OPERATIONS) {
            add_group(writing, (size_t)(operation - writing->operations.items), 0);
            partition = operation->write->entity.partition_key;
            bytes = own;
        }
        writing->groups.items[writing->groups.count - 1]->count++;
    }
}

/* Our keys have no quotes, but we may have to delete an entity that somebody else wrote. */
static void append_key(struct buffer *resource, const char *name, const char *key)
{
    AUTO_BUFFER struct buffer literal = {0};

    buffer_append(&literal, "", 0);
    for (; *key; key++)
        buffer_append(&literal, *key == '\'' ? "''" : key, *key == '\'' ? 2 : 1);
    buffer_printf(resource, "%s='", name);
    url_append(resource, literal.data);
    buffer_printf(resource, "'");
}

static char *resource_of(const struct azure_table *table, const struct entity *entity)
{
    struct buffer resource = {0};

    buffer_printf(&resource, "%s", table->settings.table);
    append_key(&resource, "(PartitionKey", entity->partition_key);
    append_key(&resource, ",RowKey", entity->row_key);
    buffer_printf(&resource, ")");
    return resource.data;
}

/* A PUT with no condition inserts or replaces. */
static void prepare_single(const struct azure_table *table, const struct operation *operation,
                           struct exchange *exchange)
{
    AUTO_FREE char *resource = resource_of(table, &operation->write->entity);

    exchange->method = operation->json ? "PUT" : "DELETE";
    account_address(&table->account, exchange, resource, "");
    exchange_add_header(exchange, operation->json ? "Content-Type" : "If-Match",
                        operation->json ? "application/json" : "*");
    if (operation->json)
        buffer_printf(&exchange->body, "%s", operation->json);
}

static void prepare_batch(const struct azure_table *table, const struct operation *operations, size_t count,
                          struct exchange *exchange)
{
    exchange->method = "POST";
    account_address(&table->account, exchange, "$batch", "");
    exchange_add_header(exchange, "Content-Type", "multipart/mixed; boundary=" BATCH);
    buffer_printf(&exchange->body, "--" BATCH "\r\nContent-Type: multipart/mixed; boundary=" CHANGESET "\r\n\r\n");
    for (const struct operation *operation = operations; operation < operations + count; operation++) {
        AUTO_FREE char *resource = resource_of(table, &operation->write->entity);

        buffer_printf(
            &exchange->body,
            "--" CHANGESET "\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n"
            "%s %s/%s HTTP/1.1\r\nAccept: application/json;odata=minimalmetadata\r\nDataServiceVersion: 3.0\r\n"
            "%s\r\n\r\n%s\r\n",
            operation->json ? "PUT" : "DELETE", table->account.endpoint, resource,
            operation->json ? "Content-Type: application/json" : "If-Match: *", operation->json ? operation->json : "");
    }
    buffer_printf(&exchange->body, "--" CHANGESET "--\r\n--" BATCH "--\r\n");
}

static struct exchange *begin_group(void *context)
{
    struct writing *writing = context;

    if (writing->is_throttled || writing->is_cut_off || writing->next_group == writing->groups.count)
        return NULL;
    struct group *group = writing->groups.items[writing->next_group++];
    const struct operation *first = &writing->operations.items[group->first];
    if (group->count == 1)
        prepare_single(writing->table, first, &group->exchange);
    else
        prepare_batch(writing->table, first, group->count, &group->exchange);
    return &group->exchange;
}

/* Whether the answer is sure to be about the entity. Any other refusal may be about the request. */
static bool blames_entity(struct answer answer)
{
    static const char *const codes[] = {"EntityTooLarge",     "PropertyValueTooLarge", "OutOfRangeInput",
                                        "InvalidValueType",   "RequestBodyTooLarge",   "TooManyProperties",
                                        "PropertyNameInvalid"};

    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (text_equal(answer.code, codes[i]))
            return true;
    return false;
}

static enum write_outcome judge(struct writing *writing, const struct group *group, struct answer answer)
{
    struct operation *first = &writing->operations.items[group->first];
    bool may_be_one_entity = answer.status == 400 || answer.status == 413 ||
                             (answer.status == 404 && !text_equal(answer.code, "TableNotFound"));

    if (answer_is_success(answer) || (group->count == 1 && !first->json && text_equal(answer.code, "ResourceNotFound")))
        return WRITE_DONE;
    if (group->count > 1 &&
        may_be_one_entity) { /* One operation fails its whole batch, even by deleting what is not there. */
        for (size_t i = 0; i < group->count; i++)
            add_group(writing, group->first + i, 1);
        return WRITE_UNSENT;
    }
    if (first->json && may_be_one_entity && blames_entity(answer)) {
        first->write->cause = text_format("Table Storage refuses it: %s", answer.code);
        return WRITE_REFUSED;
    }
    first->is_suspect = first->json && answer.status == 400;
    writing->is_throttled |= answer.status == 429 || answer.status / 100 == 5;
    writing->is_cut_off |= answer.status != 400;
    answer_failed(writing->table, &group->exchange, answer, &writing->failure);
    return answer_is_final(&group->exchange, answer) ? WRITE_UNSENT : WRITE_UNKNOWN;
}

/* If libcurl sent the request twice, the first may still land, whatever the answer to the second was. */
static void end_group(void *context, struct exchange *exchange)
{
    struct writing *writing = context;
    struct group *group = (struct group *)exchange;
    enum write_outcome outcome =
        exchange->times_sent > 1 && exchange->status ? WRITE_UNKNOWN : judge(writing, group, answer_of(exchange));

    for (size_t i = 0; i < group->count; i++)
        writing->operations.items[group->first + i].write->outcome = outcome;
    if (outcome == WRITE_UNKNOWN && !writing->failure.kind)
        answer_failed(writing->table, &(struct exchange){.failure = "it closed a connection"}, (struct answer){0},
                      &writing->failure);
    exchange_finish(exchange);
}

/* If the service has accepted other entities meanwhile, a 400 is the entity's fault, whatever its error code. */
static void blame_suspects(struct writing *writing)
{
    bool has_control = false, is_settled = true;

    each (operation, writing->operations)
        has_control |= operation->json && operation->write->outcome == WRITE_DONE;
    each (operation, writing->operations) {
        if (operation->is_suspect && has_control) {
            operation->write->outcome = WRITE_REFUSED;
            operation->write->cause = text_copy("Table Storage refuses it as a bad request");
        }
        is_settled &= operation->write->outcome == WRITE_DONE || operation->write->outcome == WRITE_REFUSED;
    }
    if (is_settled)
        writing->failure.kind = 0;
}

static bool goes_on(void *writing)
{
    return azure_table_goes_on(((struct writing *)writing)->table);
}

bool azure_write(struct target *target, struct entity_write *writes, size_t count, struct error *error)
{
    struct azure_table *table = (struct azure_table *)target;
    struct writing writing = {.table = table};

    for (size_t i = 0; i < count; i++)
        add_operation(&writing, &writes[i]);
    form_groups(&writing);
    http_run(table->http, table->most_at_once, (struct http_work){&writing, begin_group, end_group, goes_on});
    blame_suspects(&writing);
    table->most_at_once = writing.is_throttled ? (table->most_at_once + 1) / 2
                                               : (size_t)least((int64_t)table->most_at_once + 1, AZURE_MOST_AT_ONCE);
    if (!writing.failure.kind && writing.next_group < writing.groups.count)
        error_record(&writing.failure, ERROR_SERVER, "the writes were cut short");

    each (group, writing.groups)
        free(*group);
    free(writing.groups.items);
    each (operation, writing.operations)
        free(operation->json);
    free(writing.operations.items);
    *error = writing.failure;
    return !writing.failure.kind;
}
