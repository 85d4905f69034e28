/* The settings of the `kafka` section. */
#pragma once

#include "common/config/setting.h"

extern const struct setting kafka_settings[];
