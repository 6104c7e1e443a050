#pragma once

// The table of keys and values that a checkpoint's index is. It has the layout of LevelDB's tables.

#include <absl/functional/function_ref.h>

#include <map>

#include "codecs/files.h"

namespace eddyflow::codecs {

void for_each_entry(const InputFile& table,
                    absl::FunctionRef<void(const std::string& key, std::string_view value)> visit);

std::string make_table(const std::map<std::string, std::string>& entries);

}  // namespace eddyflow::codecs
