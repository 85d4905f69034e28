#include "export/azure/entity.h"

#include "common/config/mistake.h"
#include "export/azure/account.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <wctype.h>

#define TYPE_SUFFIX "@odata.type"
#define ALPHANUMERICS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* The service's limits. It counts a text's bytes in UTF-16. */
enum {
    MOST_KEY_BYTES = 1024,
    MOST_COSMOS_ROW_KEY_BYTES = 2 * 255,
    MOST_VALUE_BYTES = 64 << 10,
    MOST_ENTITY_BYTES = 1 << 20,
    MOST_COLUMNS = 252 - 2, /* besides the source and the owner */
    FIRST_YEAR = 1601,
    SHORTEST_TABLE_NAME = 3,
    LONGEST_TABLE_NAME = 63,
};

/* Each encoder gives NULL for a value that its Edm type cannot hold. That value is then sent as text. */
static json_t *encode_int32(const char *text)
{
    char *end = NULL;
    long long number = strtoll(text, &end, 10);

    return *text && !*end && number == (int32_t)number ? json_integer(number) : NULL;
}

static json_t *encode_int64(const char *text)
{
    return text[strspn(text, "-0123456789")] ? NULL : json_string(text);
}

static json_t *encode_boolean(const char *text)
{
    return text_equal(text, "t") || text_equal(text, "f") ? json_boolean(*text == 't') : NULL;
}

/* PostgreSQL spells NaN and the infinities as the service does. */
static json_t *encode_double(const char *text)
{
    char *end = NULL;
    double number = strtod(text, &end);

    if (!*text || *end)
        return NULL;
    return isfinite(number) ? json_real(number) : json_string(text);
}

static json_t *encode_guid(const char *text)
{
    return strlen(text) == strlen("00000000-0000-0000-0000-000000000000") ? json_string(text) : NULL;
}

/* Takes "2024-01-31 12:00:00.5+00". Years of five digits, those BC and the infinities have another form. */
static json_t *encode_time(const char *text)
{
    size_t length = strlen(text), date = strlen("2024-01-31"), zone = strlen("+00");

    if (length <= date + zone || text[date] != ' ' || !text_equal(text + length - zone, "+00") ||
        strtol(text, NULL, 10) < FIRST_YEAR)
        return NULL;
    return json_sprintf("%.*sT%.*sZ", (int)date, text, (int)(length - date - 1 - zone), text + date + 1);
}

static json_t *encode_binary(const char *text)
{
    AUTO_BUFFER struct buffer bytes = {0};

    if (strncmp(text, "\\x", 2) != 0)
        return NULL;
    for (text += 2; text[0] && text[1]; text += 2)
        buffer_append(&bytes, &(char){(char)strtol((const char[]){text[0], text[1], '\0'}, NULL, 16)}, 1);
    AUTO_FREE char *encoded = base64_of(buffer_bytes(&bytes));
    return json_string(encoded);
}

static const struct edm_type {
    const char *postgres, *annotation; /* a type with no annotation is known by its JSON type */
    json_t *(*encode)(const char *text);
} edm_types[] = {
    {"smallint", NULL, encode_int32},       {"integer", NULL, encode_int32},
    {"boolean", NULL, encode_boolean},      {"bigint", "Edm.Int64", encode_int64},
    {"real", "Edm.Double", encode_double},  {"double precision", "Edm.Double", encode_double},
    {"uuid", "Edm.Guid", encode_guid},      {"timestamp with time zone", "Edm.DateTime", encode_time},
    {"bytea", "Edm.Binary", encode_binary},
};

/* Cosmos DB reserves some names, and such a property gets a _ at its end. So does a name that would then collide with
 * it, such as id_. */
static char *property_name(const char *column, enum table_service service)
{
    static const char *const reserved[] = {"id", "rid", "ttl", "etag", "ResourceId"};
    size_t length = strcspn(column, "_");
    bool is_reserved = false;

    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        is_reserved |= length == strlen(reserved[i]) && strncasecmp(column, reserved[i], length) == 0 &&
                       !column[length + strspn(column + length, "_")];
    return text_format("%s%s", column, is_reserved && service == SERVICE_COSMOS ? "_" : "");
}

static void add_property(json_t *encoded, const struct property *property, enum table_service service)
{
    AUTO_FREE char *name = property_name(property->name, service);
    const struct edm_type *type = edm_types;

    while (type < edm_types + COUNT_OF(edm_types) && !text_equal(type->postgres, property->type))
        type++;
    json_t *value = type < edm_types + COUNT_OF(edm_types) ? type->encode(property->text) : NULL;
    if (value && type->annotation) {
        AUTO_FREE char *annotation = text_format("%s" TYPE_SUFFIX, name);

        member_set_text(encoded, annotation, type->annotation);
    }
    json_object_set_new(encoded, name, value ? value : json_string(property->text));
}

json_t *azure_entity_encode(const struct entity *entity, const char *owner, enum table_service service)
{
    json_t *encoded = json_pack("{ss ss ss}", "PartitionKey", entity->partition_key, "RowKey", entity->row_key,
                                OWNER_PROPERTY, owner);

    each (property, entity->properties)
        add_property(encoded, property, service);
    return encoded;
}

/* A character that has four bytes in UTF-8 takes two units of UTF-16. */
static size_t utf16_bytes(const char *text)
{
    size_t units = 0;

    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        units += (size_t)((*byte & 0xc0) != 0x80) + (*byte >= 0xf0);
    return 2 * units;
}

static bool is_metadata(const char *name)
{
    return strstr(name, "odata.") != NULL;
}

static const char *annotation_of(const json_t *encoded, const char *name)
{
    AUTO_FREE char *annotation = text_format("%s" TYPE_SUFFIX, name);

    return member_text(encoded, annotation);
}

/* Every type of a fixed size is counted as the largest such type, which is Guid. */
static size_t value_bytes(const json_t *encoded, const char *name, const char *text)
{
    const char *type = text ? annotation_of(encoded, name) : "";

    if (text_equal(type, "Edm.Binary"))
        return strcspn(text, "=") * 3 / 4;
    return type ? 16 : utf16_bytes(text);
}

bool azure_keys_fit(const struct entity *entity, enum table_service service)
{
    return utf16_bytes(entity->partition_key) <= MOST_KEY_BYTES &&
           utf16_bytes(entity->row_key) <= (service == SERVICE_COSMOS ? MOST_COSMOS_ROW_KEY_BYTES : MOST_KEY_BYTES);
}

char *azure_entity_objection(const json_t *encoded, enum table_service service)
{
    size_t total = 64; /* for the timestamp */

    if (service == SERVICE_COSMOS && utf16_bytes(member_text(encoded, "RowKey")) > MOST_COSMOS_ROW_KEY_BYTES)
        return text_format("its RowKey has more than %d characters, which is Cosmos DB's limit",
                           MOST_COSMOS_ROW_KEY_BYTES / 2);
    each_member (name, value, encoded) {
        size_t bytes = is_metadata(name) ? 0 : value_bytes(encoded, name, json_string_value(value));

        if ((text_equal(name, "PartitionKey") || text_equal(name, "RowKey")) && bytes > MOST_KEY_BYTES)
            return text_format("its %s has more than %d characters, which is Table Storage's limit", name,
                               MOST_KEY_BYTES / 2);
        if (bytes > MOST_VALUE_BYTES)
            return text_format(
                "its property %s has %zu bytes, counting text as UTF-16, and Table Storage's limit is 64 KiB", name,
                bytes);
        total += is_metadata(name) ? 0 : 12 + utf16_bytes(name) + bytes;
    }
    return total > MOST_ENTITY_BYTES
               ? text_format("the entity has %zu bytes, counting text as UTF-16, and Table Storage's limit is 1 MiB",
                             total)
               : NULL;
}

/* Gives a value in a form that a round trip does not change. The service pads a time's fraction with zeros, may write a
 * whole Double as an integer, and drops the sign of zero. */
static json_t *canonical(const json_t *encoded, const char *name, json_t *value)
{
    const char *text = json_string_value(value), *type = annotation_of(encoded, name);

    if (json_is_number(value))
        return json_real(json_number_value(value) + 0.0);
    if (!text || !type || text_equal(type, "Edm.String"))
        return json_incref(value);
    size_t length = strlen(text);
    if (text_equal(type, "Edm.DateTime")) {
        length = strcspn(text, "Z");
        while (memchr(text, '.', length) && strchr("0.", text[length - 1]))
            length--;
    }
    return json_pack("[ss%]", type, text, length);
}

char *azure_entity_content(const json_t *encoded)
{
    AUTO_JSON json_t *content = json_object();

    each_member (name, value, encoded)
        if (!is_metadata(name) && !text_equal(name, "Timestamp"))
            json_object_set_new(content, name, canonical(encoded, name, value));
    return json_dumps(content, JSON_COMPACT | JSON_SORT_KEYS);
}

/* The service wants a C# identifier, whose letters may be of any alphabet. */
static bool is_identifier(const char *name)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), before = uselocale(utf8);
    AUTO_FREE wchar_t *letters = allocate(strlen(name) + 1, sizeof *letters);
    bool is_one = mbstowcs(letters, name, strlen(name) + 1) != (size_t)-1 && !isdigit((unsigned char)*name);

    for (const wchar_t *letter = letters; is_one && *letter; letter++)
        is_one = *letter == L'_' || iswalnum((wint_t)*letter);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return is_one;
}

void azure_tables_check(const char *table, struct names columns, int line, struct mistakes *mistakes)
{
    static const char *const reserved[] = {"PartitionKey", "RowKey", "Timestamp", OWNER_PROPERTY};
    size_t length = strspn(table, ALPHANUMERICS);
    struct error error;

    if (table[length] || length < SHORTEST_TABLE_NAME || length > LONGEST_TABLE_NAME ||
        isdigit((unsigned char)*table) || strcasecmp(table, "tables") == 0) {
        (void)mistake(&error, line, "Use 3 to 63 letters and digits, with a letter first, and not the word tables",
                      "Table Storage allows no table named `%s`", table);
        mistakes_add(mistakes, &error);
    }
    if (columns.count > MOST_COLUMNS) {
        (void)mistake(&error, line, "Include fewer", "the index has %zu columns, and an entity has room for %d",
                      columns.count, MOST_COLUMNS);
        mistakes_add(mistakes, &error);
    }
    each_name (column, columns) {
        bool is_reserved = false;

        for (size_t i = 0; i < COUNT_OF(reserved); i++)
            is_reserved |= text_equal(column, reserved[i]);
        if (!is_reserved && is_identifier(column))
            continue;
        (void)mistake(&error, line, "Give it another name under `compute`, or rename it if it is part of the identity",
                      "the column \"%s\" cannot be a property in Table Storage, %s", column,
                      is_reserved ? "where that name is reserved"
                                  : "whose names have only letters, digits and _, and no digit first");
        mistakes_add(mistakes, &error);
    }
}
