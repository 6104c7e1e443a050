#pragma once

#include <mutex>

#include "codecs/records.h"
#include "tensor/object.h"

namespace eddyflow::ops {

/// A TensorBoard log, which many threads may add to. Each event has left the process when its call returns.
class EventLog final : public Object {
 public:
  explicit EventLog(const std::string& path);
  void add(std::string_view event);
  void close();

 private:
  std::mutex mutex_;
  codecs::RecordWriter file_;
};

}  // namespace eddyflow::ops
