#pragma once

#include "codegen/emitter.h"

namespace eddyflow::codegen {

/// Whether register tiles made for this product's shape beat the library, which packs its operands
/// and uses threads. They do for small products of a known shape.
bool wants_tiles(const plan::Plan& plan, const plan::Product& product);

void emit_tiles(Emitter& emitter, const plan::Product& product);

}  // namespace eddyflow::codegen
