/* The two roles that a database can play. One database may play both. */
#pragma once

enum role {
    ROLE_SOURCE,
    ROLE_STORE,
};

static inline const char *role_name(enum role role)
{
    return role == ROLE_SOURCE ? "source" : "store";
}
