#pragma once

#include <string>
#include <vector>

namespace eddyflow::codecs {

/// Every schema as a serialized FileDescriptorProto, for another language to make its classes from.
std::vector<std::string> schemas();

}  // namespace eddyflow::codecs
