#include "codecs/schemas.h"

#include <google/protobuf/descriptor.pb.h>

#include "codecs/checkpoint.pb.h"
#include "codecs/config.pb.h"
#include "codecs/event.pb.h"
#include "codecs/example.pb.h"
#include "codecs/model.pb.h"

namespace eddyflow::codecs {

std::vector<std::string> schemas() {
  std::vector<std::string> files;
  // Each comes after those that it imports.
  for (const auto* message :
       {proto::TensorProto::descriptor(), proto::GraphDef::descriptor(), proto::SavedObject::descriptor(),
        proto::SavedModel::descriptor(), proto::CheckpointState::descriptor(), proto::Event::descriptor(),
        proto::Example::descriptor(), proto::ConfigProto::descriptor()}) {
    google::protobuf::FileDescriptorProto file;
    message->file()->CopyTo(&file);
    files.push_back(file.SerializeAsString());
  }
  return files;
}

}  // namespace eddyflow::codecs
