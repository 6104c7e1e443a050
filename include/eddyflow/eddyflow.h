#pragma once

#include <eddyflow/control_flow.h>
#include <eddyflow/function.h>
#include <eddyflow/functional.h>
#include <eddyflow/gradients.h>
#include <eddyflow/model.h>
#include <eddyflow/ops.h>
#include <eddyflow/session.h>
#include <eddyflow/tensor.h>
#include <eddyflow/tensor_array.h>
#include <eddyflow/variable.h>
