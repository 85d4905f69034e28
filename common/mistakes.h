/* The mistakes that have been found in the file so far, so that one run can name them all. */
#pragma once

#include "common/error.h"
#include "common/list.h"

struct mistakes {
    struct error *items;
    size_t count;
};

/* Adds the error unless it is there already, or has no message because it stands for those that were added. Then it
 * empties the message. Returns false. */
bool mistakes_add(struct mistakes *mistakes, struct error *error);
/* Says what was being read when those from `first` on were found. */
void mistakes_wrap(const struct mistakes *mistakes, size_t first, const char *place);
void mistakes_finish(struct mistakes *mistakes);

#define AUTO_MISTAKES __attribute__((cleanup(mistakes_finish)))
