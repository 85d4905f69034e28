/* SQL inside YAML. A blank and a `#` start a comment there, but `#` also starts several of PostgreSQL's operators. */
#pragma once

#include "common/config/setting.h"

setting_reader read_sql;
