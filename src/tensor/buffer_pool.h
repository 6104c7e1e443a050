#pragma once

namespace eddyflow {

/// Hands the freed buffers that wait in this thread's pool back to the system.
void release_pooled_buffers();

}  // namespace eddyflow
