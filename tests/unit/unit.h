/* Each test program defines add_tests(), and main.c runs them. */
#pragma once

#include <check.h>

void add_tests(TCase *tests);

/* Runs `test` once for each row of the array `table`; it finds the row's number in `_i`. */
#define add_table_test(tests, test, table) tcase_add_loop_test(tests, test, 0, sizeof(table) / sizeof((table)[0]))
