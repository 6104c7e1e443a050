#include "models/signatures.h"

#include <absl/strings/str_split.h>

#include "base/overloaded.h"
#include "codecs/tensors.h"

namespace eddyflow::models {
namespace {

constexpr int64_t kMaxListLength = 1 << 20;

/// A type is a dtype or an attribute. `N*T` is a list whose length is the attribute N, and `*T` one whose dtypes are
/// the attribute T. An output is `name:type`. An attribute `name=value` may have no other value.
struct Row {
  const char* ops;
  const char* inputs;
  const char* outputs;
  const char* attrs = "";
};

#define EDDYFLOW_MASKS "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"
#define EDDYFLOW_WINDOW "strides padding dilations ksize explicit_paddings="
#define EDDYFLOW_NORMALIZED "batch_mean:U batch_variance:U reserve_space_1:U reserve_space_2:U"

constexpr Row kRows[] = {
    // Sources, and passing values on
    {"Const", "", "output:dtype", "value dtype"},
    {"Placeholder", "", "output:dtype", "dtype shape"},
    {"PlaceholderWithDefault", "dtype", "output:dtype", "shape"},
    {"Identity StopGradient PreventGradient GuaranteeConst Snapshot RefIdentity L2Loss", "T", "output:T"},
    {"IdentityN", "*T", "output:*T"},
    {"NoOp ControlTrigger", "", ""},
    // Control flow
    {"Enter RefEnter Exit RefExit NextIteration RefNextIteration", "T", "output:T"},
    {"LoopCond", "bool", "output:bool"},
    {"Switch RefSwitch", "T bool", "output_false:T output_true:T"},
    {"Merge RefMerge", "N*T", "output:T value_index:int32"},
    {"While StatelessWhile", "*T", "output:*T"},
    {"If StatelessIf", "Tcond *Tin", "output:*Tout"},
    {"Case StatelessCase", "int32 *Tin", "output:*Tout"},
    {"PartitionedCall StatefulPartitionedCall", "*Tin", "output:*Tout"},
    {"StackV2", "int32", "handle:resource"},
    {"StackPushV2", "resource T", "output:T"},
    {"StackPopV2", "resource", "elem:elem_type"},
    {"OptionalFromValue", "*Toutput_types", "optional:variant"},
    {"OptionalNone", "", "optional:variant"},
    {"OptionalGetValue", "variant", "components:*output_types"},
    // Arithmetic
    {"Abs Ceil Cos DeepCopy Erf Exp Expm1 Floor Inv InvertPermutation Log Log1p Neg OnesLike Reciprocal Rint Round "
     "Rsqrt "
     "Sigmoid Sign Sin Sqrt Square Tan Tanh ZerosLike",
     "T", "y:T"},
    {"Add AddV2 Div DivNoNan FloorDiv FloorMod Maximum Minimum Mod Mul MulNoNan Pow RealDiv ReciprocalGrad RsqrtGrad "
     "SigmoidGrad SqrtGrad SquaredDifference Sub TanhGrad TruncateDiv TruncateMod",
     "T T", "z:T"},
    {"Equal NotEqual", "T T", "z:bool", "incompatible_shape_error=true"},
    {"Greater GreaterEqual Less LessEqual", "T T", "z:bool"},
    {"IsFinite IsInf IsNan", "T", "y:bool"},
    {"LogicalAnd LogicalOr", "bool bool", "z:bool"},
    {"LogicalNot", "bool", "y:bool"},
    {"Select SelectV2", "bool T T", "output:T"},
    {"ClipByValue", "T T T", "output:T"},
    {"AddN AccumulateNV2", "N*T", "sum:T"},
    {"Cast", "SrcT", "y:DstT", "DstT Truncate=false"},
    {"Max Mean Min Prod Sum", "T Tidx", "output:T", "keep_dims"},
    {"All Any", "bool Tidx", "output:bool", "keep_dims"},
    {"ArgMax ArgMin", "T Tidx", "output:output_type", "output_type"},
    {"Cumsum", "T Tidx", "out:T", "exclusive reverse"},
    {"MatMul", "T T", "product:T", "transpose_a transpose_b"},
    {"BatchMatMul BatchMatMulV2", "T T", "output:T", "adj_x adj_y"},
    {"BatchMatMulV3", "Ta Tb", "output:Tout", "adj_x adj_y"},
    {"MatrixSolve", "T T", "output:T", "adjoint"},
    {"TopK", "T", "values:T indices:int32"},
    {"TopKV2", "T int32", "values:T indices:int32", "index_type"},
    {"Unique", "T", "y:T idx:out_idx", "out_idx"},
    {"UnsortedSegmentSum", "T Tindices Tnumsegments", "output:T"},
    // Shapes and arrays
    {"Shape Size", "T", "output:out_type", "out_type"},
    {"ShapeN", "N*T", "output:N*out_type", "out_type"},
    {"Rank", "T", "output:int32"},
    {"Reshape", "T Tshape", "output:T"},
    {"Squeeze", "T", "output:T", "squeeze_dims"},
    {"ExpandDims", "T Tdim", "output:T"},
    {"BroadcastArgs", "T T", "r0:T"},
    {"BroadcastGradientArgs", "T T", "r0:T r1:T"},
    {"BroadcastTo ReverseV2", "T Tidx", "output:T"},
    {"Fill", "index_type T", "output:T"},
    {"Range", "Tidx Tidx Tidx", "output:Tidx"},
    {"LinSpace", "T T Tidx", "output:T"},
    {"OneHot", "TI int32 T T", "output:T", "axis"},
    {"Concat", "int32 N*T", "output:T"},
    {"ConcatV2", "N*T Tidx", "output:T"},
    {"ConcatOffset", "int32 N*int32", "offset:N*int32"},
    {"Pack ParallelConcat", "N*T", "output:T", "axis"},
    {"Unpack", "T", "output:num*T", "num axis"},
    {"Split", "int32 T", "output:num_split*T", "num_split"},
    {"SplitV", "T Tlen int32", "output:num_split*T", "num_split"},
    {"Transpose", "T Tperm", "y:T"},
    {"Tile", "T Tmultiples", "output:T"},
    {"Pad MirrorPad MirrorPadGrad", "T Tpaddings", "output:T", "mode"},
    {"PadV2", "T Tpaddings T", "output:T"},
    {"ReverseSequence", "T Tlen", "output:T", "seq_dim batch_dim"},
    {"Slice", "T Index Index", "output:T"},
    {"StridedSlice", "T Index Index Index", "output:T", EDDYFLOW_MASKS},
    {"StridedSliceGrad", "Index Index Index Index T", "output:T", EDDYFLOW_MASKS},
    {"MatrixDiagPart", "T", "diagonal:T"},
    {"Gather GatherNd", "Tparams Tindices", "output:Tparams", "bad_indices_policy="},
    {"GatherV2", "Tparams Tindices Taxis", "output:Tparams", "batch_dims=0"},
    {"ScatterNd", "Tindices T Tindices", "output:T", "bad_indices_policy="},
    {"TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate", "T Tindices T",
     "output:T", "bad_indices_policy="},
    {"SparseToDense", "Tindices Tindices T T", "dense:T"},
    {"Where", "T", "index:int64"},
    {"DynamicPartition", "T int32", "outputs:num_partitions*T"},
    {"DynamicStitch ParallelDynamicStitch", "N*int32 N*T", "merged:T"},
    // Neural networks
    {"Elu LeakyRelu Relu Relu6 Selu Softplus Softsign", "T", "activations:T"},
    {"EluGrad LeakyReluGrad Relu6Grad ReluGrad SeluGrad SoftplusGrad SoftsignGrad", "T T", "backprops:T"},
    {"Softmax", "T", "softmax:T"},
    {"LogSoftmax", "T", "logsoftmax:T"},
    {"SoftmaxCrossEntropyWithLogits", "T T", "loss:T backprop:T"},
    {"SparseSoftmaxCrossEntropyWithLogits", "T Tlabels", "loss:T backprop:T"},
    {"BiasAdd BiasAddV1", "T T", "output:T"},
    {"BiasAddGrad", "T", "output:T"},
    {"Conv2D Conv3D", "T T", "output:T", EDDYFLOW_WINDOW},
    {"Conv2DBackpropFilter", "T int32 T", "output:T", EDDYFLOW_WINDOW},
    {"Conv2DBackpropInput", "int32 T T", "output:T", EDDYFLOW_WINDOW},
    {"AvgPool MaxPool", "T", "output:T", EDDYFLOW_WINDOW},
    {"AvgPoolGrad", "int32 T", "output:T", EDDYFLOW_WINDOW},
    {"MaxPoolGrad MaxPoolGradGrad", "T T T", "output:T", EDDYFLOW_WINDOW},
    {"FusedBatchNorm", "T T T T T", "y:T batch_mean:T batch_variance:T reserve_space_1:T reserve_space_2:T"},
    {"FusedBatchNormV2", "T U U U U", "y:T " EDDYFLOW_NORMALIZED},
    {"FusedBatchNormV3", "T U U U U", "y:T " EDDYFLOW_NORMALIZED " reserve_space_3:U"},
    {"FusedBatchNormGrad", "T T T T T",
     "x_backprop:T scale_backprop:T offset_backprop:T reserve_space_3:T reserve_space_4:T"},
    {"FusedBatchNormGradV2", "T T float32 U U",
     "x_backprop:T scale_backprop:U offset_backprop:U reserve_space_3:U reserve_space_4:U"},
    {"FusedBatchNormGradV3", "T T float32 U U U",
     "x_backprop:T scale_backprop:U offset_backprop:U reserve_space_4:U reserve_space_5:U"},
    // Random numbers
    {"RandomStandardNormal RandomUniform TruncatedNormal", "T", "output:dtype", "seed seed2 dtype"},
    {"RandomUniformInt", "T Tout Tout", "output:Tout", "seed seed2"},
    {"RandomShuffle", "T", "output:T", "seed seed2"},
    {"RandomGamma", "S T", "output:T", "seed seed2"},
    {"RandomPoissonV2", "S R", "output:dtype", "seed seed2 dtype"},
    {"Multinomial", "T int32", "output:output_dtype", "seed seed2 output_dtype"},
    {"StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal", "T Tseed", "output:dtype", "dtype"},
    {"StatelessRandomUniformInt", "T Tseed dtype dtype", "output:dtype"},
    {"StatelessRandomGammaV2", "T Tseed dtype", "output:dtype"},
    {"StatelessRandomPoisson", "T Tseed Rtype", "output:dtype", "dtype"},
    {"StatelessMultinomial", "T int32 Tseed", "output:output_dtype", "output_dtype"},
    // Variables
    {"Variable VariableV2", "", "ref:dtype", "dtype shape"},
    {"VarHandleOp", "", "resource:resource", "dtype shape"},
    {"IsVariableInitialized", "dtype", "is_initialized:bool"},
    {"VarIsInitializedOp", "resource", "is_initialized:bool"},
    {"VariableShape", "resource", "output:out_type", "out_type"},
    {"ReadVariableOp", "resource", "value:dtype"},
    {"DisableCopyOnRead TensorArrayCloseV3", "resource", ""},
    {"ResourceGather ResourceGatherNd", "resource Tindices", "output:dtype", "batch_dims=0"},
    {"Assign AssignAdd AssignSub", "T T", "output_ref:T", "validate_shape"},
    {"AssignVariableOp AssignAddVariableOp AssignSubVariableOp", "resource dtype", ""},
    {"CountUpTo", "T", "output:T", "limit"},
    {"ResourceCountUpTo", "resource", "output:T", "limit"},
    {"StridedSliceAssign", "T Index Index Index T", "output_ref:T", EDDYFLOW_MASKS},
    {"ResourceStridedSliceAssign", "resource Index Index Index T", "", EDDYFLOW_MASKS},
    {"ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul ScatterSub ScatterUpdate ScatterNdAdd ScatterNdMax "
     "ScatterNdMin ScatterNdSub ScatterNdUpdate",
     "T Tindices T", "output_ref:T", "bad_indices_policy="},
    {"ResourceScatterAdd ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul "
     "ResourceScatterSub "
     "ResourceScatterUpdate",
     "resource Tindices dtype", ""},
    {"ResourceScatterNdAdd ResourceScatterNdMax ResourceScatterNdMin ResourceScatterNdSub ResourceScatterNdUpdate",
     "resource Tindices T", "", "bad_indices_policy="},
    // Optimizers
    {"ApplyGradientDescent", "T T T", "out:T"},
    {"ApplyAdagrad", "T T T T", "out:T", "update_slots=true"},
    {"ApplyMomentum", "T T T T T", "out:T", "use_nesterov"},
    {"ApplyAdadelta", "T T T T T T T", "out:T"},
    {"ApplyRMSProp", "T T T T T T T T", "out:T"},
    {"ApplyCenteredRMSProp", "T T T T T T T T T", "out:T"},
    {"ApplyAdam", "T T T T T T T T T T", "out:T", "use_nesterov=false"},
    {"SparseApplyAdagrad", "T T T T Tindices", "out:T", "update_slots=true"},
    {"SparseApplyMomentum", "T T T T Tindices T", "out:T", "use_nesterov"},
    {"SparseApplyAdadelta", "T T T T T T T Tindices", "out:T"},
    {"SparseApplyRMSProp", "T T T T T T T T Tindices", "out:T"},
    {"SparseApplyCenteredRMSProp", "T T T T T T T T T Tindices", "out:T"},
    {"ResourceApplyGradientDescent", "resource T T", ""},
    {"ResourceApplyAdagrad", "resource resource T T", "", "update_slots=true"},
    {"ResourceApplyMomentum", "resource resource T T T", "", "use_nesterov"},
    {"ResourceApplyAdadelta", "resource resource resource T T T T", ""},
    {"ResourceApplyRMSProp", "resource resource resource T T T T T", ""},
    {"ResourceApplyCenteredRMSProp", "resource resource resource resource T T T T T", ""},
    {"ResourceApplyAdam", "resource resource resource T T T T T T T", "", "use_nesterov=false"},
    {"ResourceSparseApplyAdagrad", "resource resource T T Tindices", "", "update_slots=true"},
    {"ResourceSparseApplyMomentum", "resource resource T T Tindices T", "", "use_nesterov"},
    {"ResourceSparseApplyAdadelta", "resource resource resource T T T T Tindices", ""},
    {"ResourceSparseApplyRMSProp", "resource resource resource T T T T T Tindices", ""},
    {"ResourceSparseApplyCenteredRMSProp", "resource resource resource resource T T T T T Tindices", ""},
    // TensorArrays and lists
    {"TensorArrayV3", "int32", "handle:resource flow:float32", "dtype element_shape dynamic_size clear_after_read"},
    {"TensorArraySizeV3", "resource float32", "size:int32"},
    {"TensorArrayReadV3 TensorArrayGatherV3", "resource int32 float32", "value:dtype", "element_shape"},
    {"TensorArrayConcatV3", "resource float32", "value:dtype lengths:int64"},
    {"TensorArrayWriteV3 TensorArrayScatterV3", "resource int32 T float32", "flow_out:float32"},
    {"TensorArraySplitV3", "resource T int64 float32", "flow_out:float32"},
    {"TensorArrayGradV3", "resource float32", "grad_handle:resource flow_out:float32", "source"},
    {"TensorListReserve EmptyTensorList", "shape_type int32", "handle:variant", "element_dtype"},
    {"TensorListFromTensor", "element_dtype shape_type", "output_handle:variant"},
    {"TensorListSplit", "element_dtype shape_type int64", "output_handle:variant"},
    {"TensorListScatterV2", "element_dtype int32 shape_type int32", "output_handle:variant"},
    {"TensorListScatterIntoExistingList", "variant element_dtype int32", "output_handle:variant"},
    {"TensorListSetItem", "variant int32 element_dtype", "output_handle:variant"},
    {"TensorListPushBack", "variant element_dtype", "output_handle:variant"},
    {"TensorListPopBack", "variant int32", "output_handle:variant tensor:element_dtype"},
    {"TensorListResize", "variant int32", "output_handle:variant"},
    {"TensorListLength", "variant", "length:int32"},
    {"TensorListElementShape", "variant", "element_shape:shape_type"},
    {"TensorListGetItem", "variant int32 int32", "item:element_dtype"},
    {"TensorListGather", "variant int32 int32", "values:element_dtype"},
    {"TensorListStack", "variant int32", "tensor:element_dtype"},
    {"TensorListConcatV2", "variant shape_type int64", "tensor:element_dtype lengths:int64"},
    // Checks, text, tables and records
    {"Assert", "bool *T", "", "summarize"},
    {"CheckNumerics EnsureShape", "T", "output:T", "message shape"},
    {"Print", "T *U", "output:T", "message first_n summarize"},
    {"PrintV2", "string", ""},
    {"StringFormat", "*T", "output:string", "template placeholder summarize"},
    {"StringJoin", "N*string", "output:string", "separator"},
    {"ReduceJoin", "string int32", "output:string", "keep_dims separator"},
    {"StringSplit", "string string", "indices:int64 values:string shape:int64", "skip_empty"},
    {"StaticRegexFullMatch", "string", "output:bool", "pattern"},
    {"HashTableV2 MutableHashTableV2", "", "table_handle:resource", "key_dtype value_dtype"},
    {"InitializeTableV2", "resource Tkey Tval", ""},
    {"InitializeTableFromTextFileV2", "resource string", "", "key_index value_index vocab_size delimiter offset"},
    {"LookupTableImportV2 LookupTableInsertV2", "resource Tin Tout", ""},
    {"LookupTableFindV2", "resource Tin Tout", "values:Tout"},
    {"LookupTableSizeV2", "resource", "size:int64"},
    {"LookupTableExportV2", "resource", "keys:Tkeys values:Tvalues", "Tkeys Tvalues"},
    {"ParseExample", "string string Nsparse*string Ndense*string *Tdense",
     "sparse_indices:Nsparse*int64 sparse_values:*sparse_types sparse_shapes:Nsparse*int64 dense_values:*Tdense",
     "sparse_types dense_shapes"},
    {"ParseExampleV2", "string string string string string *Tdense",
     "sparse_indices:num_sparse*int64 sparse_values:*sparse_types sparse_shapes:num_sparse*int64 dense_values:*Tdense",
     "sparse_types dense_shapes ragged_value_types="},
    {"ParseSingleExample", "string *Tdense",
     "sparse_indices:num_sparse*int64 sparse_values:*sparse_types sparse_shapes:num_sparse*int64 dense_values:*Tdense",
     "sparse_types dense_shapes"},
    // Files
    {"ReadFile", "string", "contents:string"},
    {"WriteFile", "string string", ""},
    {"SaveV2", "string string string *dtypes", ""},
    {"RestoreV2", "string string string", "tensors:*dtypes", "dtypes"},
    {"Restore", "string string", "tensor:dt"},
    {"RestoreSlice", "string string string", "tensor:dt"},
    {"MergeV2Checkpoints", "string string", "", "delete_old_dirs allow_missing_files=false"},
    {"ShardedFilename", "string int32 int32", "filename:string"},
    {"ScalarSummary HistogramSummary ImageSummary", "string T", "summary:string", "max_images"},
    {"TensorSummaryV2", "string T string", "summary:string"},
    {"MergeSummary", "N*string", "summary:string"},
};

#undef EDDYFLOW_MASKS
#undef EDDYFLOW_WINDOW
#undef EDDYFLOW_NORMALIZED

std::vector<std::string> words(const char* text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

std::vector<OpSignature::Argument> parse_arguments(const char* text) {
  std::vector<OpSignature::Argument> arguments;
  for (std::string rest : words(text)) {
    OpSignature::Argument& argument = arguments.emplace_back();
    const auto take_until = [&](char mark, std::string& part) {
      const size_t position = rest.find(mark);
      if (position != std::string::npos) part = std::exchange(rest, rest.substr(position + 1)).substr(0, position);
      return position != std::string::npos;
    };
    take_until(':', argument.name);
    argument.is_mixed = take_until('*', argument.count_attr) && argument.count_attr.empty();
    for (const DType dtype : {float32, int32, int64, boolean, DType::kString, DType::kResource, DType::kVariant}) {
      if (rest == name_of(dtype)) argument.dtype = dtype;
    }
    if (!argument.dtype) argument.type_attr = rest;
  }
  return arguments;
}

auto parse_rows() {
  absl::flat_hash_map<std::string, OpSignature> all;
  for (const Row& row : kRows) {
    OpSignature signature{parse_arguments(row.inputs), parse_arguments(row.outputs)};
    for (const std::string& attr : words(row.attrs))
      attr.find('=') == std::string::npos ? signature.attrs.push_back(attr)
                                          : signature.fixed.push_back(absl::StrSplit(attr, '='));
    for (const std::string& op : words(row.ops)) all[op] = signature;
  }
  return all;
}

}  // namespace

const OpSignature* find_signature(std::string_view op) {
  static const auto& all = *new auto(parse_rows());
  const auto found = all.find(absl::string_view(op.data(), op.size()));
  return found == all.end() ? nullptr : &found->second;
}

const proto::AttrValue* find_attr(const proto::NodeDef& node, const std::string& name) {
  const auto found = node.attr().find(name);
  return found == node.attr().end() ? nullptr : &found->second;
}

int64_t count_of(const OpSignature::Argument& argument, const proto::NodeDef& node) {
  if (!argument.is_mixed && argument.count_attr.empty()) return 1;
  const proto::AttrValue* attr = find_attr(node, argument.is_mixed ? argument.type_attr : argument.count_attr);
  const int64_t count = attr == nullptr ? 0 : argument.is_mixed ? attr->list().type_size() : attr->i();
  if (count < 0 || count > kMaxListLength)
    fail(ErrorCode::kValue, "'{}' cannot have a list of {} tensors", node.name(), count);
  return count;
}

std::vector<proto::DataType> types_of(std::span<const OpSignature::Argument> arguments, const proto::NodeDef& node) {
  std::vector<proto::DataType> types;
  for (const OpSignature::Argument& argument : arguments) {
    const proto::AttrValue* found = argument.dtype ? nullptr : find_attr(node, argument.type_attr);
    const proto::AttrValue& attr = found == nullptr ? proto::AttrValue::default_instance() : *found;
    for (int i = 0, count = static_cast<int>(count_of(argument, node)); i < count; ++i)
      types.push_back(argument.dtype      ? codecs::to_message(*argument.dtype)
                      : argument.is_mixed ? attr.list().type(i)
                                          : attr.type());
  }
  return types;
}

std::optional<graph::Attr> read_attr(const proto::AttrValue& value) {
  switch (value.value_case()) {
    case proto::AttrValue::kB: return value.b();
    case proto::AttrValue::kI: return value.i();
    case proto::AttrValue::kF: return double{value.f()};
    case proto::AttrValue::kS: return value.s();
    case proto::AttrValue::kType: return codecs::read_dtype(value.type());
    case proto::AttrValue::kShape: return codecs::read_shape(value.shape());
    case proto::AttrValue::kTensor: return codecs::read_tensor(value.tensor());
    default: break;
  }
  const proto::AttrValue::ListValue& list = value.list();
  std::vector<int64_t> numbers(list.i().begin(), list.i().end());
  for (const int type : list.type()) numbers.push_back(static_cast<int64_t>(codecs::read_dtype(type)));
  if (!numbers.empty()) return numbers;
  std::vector<Shape> shapes;
  std::ranges::transform(list.shape(), std::back_inserter(shapes), codecs::read_shape);
  return shapes.empty() ? std::nullopt : std::optional<graph::Attr>(shapes);
}

void write_attr(const graph::Attr& attr, proto::AttrValue& out) {
  std::visit(Overloaded{[&](bool value) { out.set_b(value); }, [&](int64_t value) { out.set_i(value); },
                        [&](double value) { out.set_f(static_cast<float>(value)); },
                        [&](const std::string& value) { out.set_s(value); },
                        [&](DType value) { out.set_type(codecs::to_message(value)); },
                        [&](const Shape& value) { codecs::write(value, *out.mutable_shape()); },
                        [&](const std::vector<int64_t>& value) {
                          out.mutable_list()->mutable_i()->Add(value.begin(), value.end());
                        },
                        [&](const std::vector<Shape>& value) {
                          auto& list = *out.mutable_list();
                          for (const Shape& shape : value) codecs::write(shape, *list.add_shape());
                        },
                        [&](const Array& value) { codecs::write(value, *out.mutable_tensor()); }},
             attr);
}

}  // namespace eddyflow::models
