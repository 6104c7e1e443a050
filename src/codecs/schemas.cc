#include "codecs/schemas.h"

#include <google/protobuf/descriptor.pb.h>

#include "codecs/config.pb.h"
#include "codecs/event.pb.h"
#include "codecs/graph.pb.h"

namespace eddyflow::codecs {

std::vector<std::string> schemas() {
  std::vector<std::string> files;
  for (const auto* message :
       {proto::GraphDef::descriptor(), proto::Event::descriptor(), proto::ConfigProto::descriptor()}) {
    google::protobuf::FileDescriptorProto file;
    message->file()->CopyTo(&file);
    files.push_back(file.SerializeAsString());
  }
  return files;
}

}  // namespace eddyflow::codecs
