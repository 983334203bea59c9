// The key type that a module is built for.
#pragma once

#include <cuhash/columns.cuh>

namespace cuhash {

using Key = KeyOf<CUHASH_KEY, CUHASH_COLUMNS>;

}  // namespace cuhash
