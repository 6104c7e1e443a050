"""The alias table. A public name is implemented once, in `eddyflow._src`, and listed here wherever it appears."""

import functools
from typing import NamedTuple

V1, V2, BOTH = (1,), (2,), (1, 2)

#: The TensorFlow version that each API follows.
VERSIONS = {1: "1.15.5", 2: "2.22.1"}

_TOP = ""
_DTYPES = """DType as_dtype bool complex64 complex128 double=float64 float16 float32 float64 half=float16 int8 int16
    int32 int64 resource string uint8 uint16 uint32 uint64 variant"""
_REDUCTIONS = (
    "argmax argmin reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod reduce_sum"
)
_VALUE_CHECKS = """assert_equal assert_greater assert_greater_equal assert_less assert_less_equal assert_near
    assert_negative assert_non_negative assert_non_positive assert_none_equal assert_positive"""
_OTHER_CHECKS = """ assert_integer assert_proper_iterable assert_same_float_dtype assert_type check_numerics
    is_numeric_tensor"""
_RANK_CHECKS = "assert_rank assert_rank_at_least assert_rank_in assert_scalar"
_FEATURES = "BytesList Feature FeatureList FeatureLists Features FloatList Int64List"
_PARSED = "FixedLenFeature FixedLenSequenceFeature VarLenFeature"
_TAGS = "GPU SERVING TPU TRAINING"
_SIGNATURE_KEYS = """CLASSIFY_INPUTS CLASSIFY_METHOD_NAME CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES
    DEFAULT_SERVING_SIGNATURE_DEF_KEY PREDICT_INPUTS PREDICT_METHOD_NAME PREDICT_OUTPUTS REGRESS_INPUTS
    REGRESS_METHOD_NAME REGRESS_OUTPUTS"""
_MESSAGES = {
    "example.example": "Example SequenceExample",
    "example.feature": _FEATURES,
    "framework.attr_value": "AttrValue NameAttrList",
    "framework.function": "FunctionDef FunctionDefLibrary",
    "framework.graph": "GraphDef",
    "framework.node_def": "NodeDef",
    "framework.summary": "HistogramProto Summary SummaryMetadata",
    "framework.tensor": "TensorProto",
    "framework.tensor_shape": "TensorShapeProto",
    "framework.types": "DataType DT_BOOL DT_DOUBLE DT_FLOAT DT_HALF DT_INT32 DT_INT64 DT_STRING DT_UINT8",
    "framework.variable": "VariableDef",
    "protobuf.config": "ConfigProto RunOptions",
    "protobuf.meta_graph": "AssetFileDef CollectionDef MetaGraphDef SignatureDef TensorInfo",
    "protobuf.saved_model": "SavedModel",
    "protobuf.saver": "SaverDef",
    "util.event": "Event SessionLog",
}


def _v1(names: str) -> str:
    return " ".join(f"{name}={name}_v1" for name in names.split())


# Each row: the APIs, the namespaces, the module of `eddyflow._src`, and its names. `a=b` shows `b` as `a`.
_ROWS: list[tuple[tuple[int, ...], tuple[str, ...], str, str]] = [
    (BOTH, (_TOP, "dtypes", "python.framework.dtypes"), "dtypes", _DTYPES),
    (BOTH, (_TOP, "python.framework.tensor_shape"), "shapes", "TensorShape"),
    (V1, (_TOP,), "shapes", "Dimension dimension_value"),
    (BOTH, ("compat", "python.framework.tensor_shape"), "shapes", "dimension_value"),
    (BOTH, ("errors", "python.framework.errors"), "errors", """CancelledError DataLossError DeadlineExceededError
        FailedPreconditionError InaccessibleTensorError InternalError InvalidArgumentError NotFoundError OpError
        OperatorNotAllowedInGraphError OutOfRangeError PermissionDeniedError ResourceExhaustedError
        UnimplementedError UnknownError"""),
    (V1, (_TOP,), "errors", "OpError"),
    (BOTH, ("nest", "python.util.nest"), "nest",
        "assert_same_structure flatten is_nested map_structure pack_sequence_as"),
    # Graphs and tensors
    (BOTH, (_TOP, "python.framework.ops"), "graph", "Graph Operation executing_eagerly"),
    (V1, (_TOP, "python.framework.ops"), "graph", """GraphKeys add_to_collection add_to_collections get_collection
        get_collection_ref get_default_graph get_default_session reset_default_graph"""),
    (BOTH, (_TOP, "python.framework.ops"), "scopes", "control_dependencies device init_scope name_scope"),
    (V1, (_TOP,), "switches", """control_flow_v2_enabled disable_control_flow_v2 disable_eager_execution
        disable_resource_variables disable_v2_behavior enable_control_flow_v2 enable_eager_execution
        enable_resource_variables enable_v2_behavior"""),
    (BOTH, (_TOP,), "tensor", "Tensor TensorSpec get_static_value is_tensor"),
    (V2, (_TOP,), "tensor", "constant=constant_v2 convert_to_tensor"),
    (V1, (_TOP,), "tensor", "constant convert_to_tensor=convert_to_tensor_v1"),
    (BOTH, ("python.framework.ops",), "tensor", "Tensor convert_to_tensor=convert_to_tensor_v1"),
    (BOTH, ("python.framework.constant_op",), "tensor", "constant=constant_v2"),
    (BOTH, (_TOP, "python.framework.ops"), "sparse", "IndexedSlices IndexedSlicesSpec"),
    (V1, (_TOP, "python.framework.ops"), "sparse", "IndexedSlicesValue"),
    (BOTH, (_TOP, "sparse", "python.framework.sparse_tensor"), "sparse", "SparseTensor SparseTensorSpec"),
    (V1, (_TOP, "python.framework.sparse_tensor"), "sparse", "SparseTensorValue"),
    (BOTH, ("sparse",), "sparse", "expand_dims to_dense"),
    (V1, (_TOP,), "sparse", "sparse_placeholder sparse_tensor_to_dense=to_dense"),
    (V1, ("sparse",), "sparse", "placeholder=sparse_placeholder"),
    (V1, (_TOP,), "session", "InteractiveSession Session"),
    (BOTH, ("config", "config.experimental"), "devices", "list_physical_devices"),
    (BOTH, ("test",), "devices", "is_gpu_available"),
    # Arithmetic
    (BOTH, (_TOP, "math", "python.ops.math_ops"), "raw", """abs add cos equal exp floor greater greater_equal less
        less_equal logical_and logical_not logical_or maximum minimum multiply negative not_equal pow round sigmoid sign
        sin sqrt square subtract tanh"""),
    (BOTH, ("math", "python.ops.math_ops"), "raw", """ceil divide_no_nan erf expm1 floordiv floormod is_finite is_inf
        is_nan log log1p mod=floormod multiply_no_nan reciprocal rsqrt softplus squared_difference"""),
    (V1, (_TOP,), "raw", """ceil div_no_nan=divide_no_nan erf expm1 floordiv floor_div=floordiv floormod is_finite
        is_inf is_nan log log1p mod=floormod reciprocal rsqrt squared_difference"""),
    (BOTH, (_TOP,), "raw", "realdiv truncatediv"),
    (BOTH, (_TOP, "math", "python.ops.math_ops"), "operators", "divide=true_divide truediv=true_divide"),
    (BOTH, (_TOP, "math", "python.ops.math_ops"), "math_ops", "add_n cumsum"),
    (V2, (_TOP, "math", "python.ops.math_ops"), "math_ops", _REDUCTIONS),
    (V1, (_TOP, "math", "python.ops.math_ops"), "math_ops", _v1(_REDUCTIONS)),
    (BOTH, (_TOP, "dtypes", "python.ops.math_ops"), "math_ops", "cast"),
    (BOTH, (_TOP, "python.ops.clip_ops"), "clipping", "clip_by_global_norm clip_by_norm clip_by_value"),
    (BOTH, (_TOP, "math"), "clipping", "scalar_mul"),
    (BOTH, ("linalg",), "clipping", "global_norm"),
    (V1, (_TOP,), "clipping", "global_norm"),
    (V1, (_TOP,), "math_ops", "div to_double to_float to_int32 to_int64"),
    (BOTH, (_TOP, "linalg", "python.ops.math_ops"), "math_ops", "matmul norm"),
    (BOTH, ("linalg",), "math_ops", "matvec solve"),
    (V1, (_TOP,), "math_ops", "matrix_solve=solve"),
    # Arrays
    (BOTH, (_TOP, "python.ops.array_ops"), "array_ops", """broadcast_to concat expand_dims fill identity newaxis one_hot
        ones rank reshape reverse slice split squeeze stack stop_gradient tile unstack zeros"""),
    (V2, (_TOP, "python.ops.array_ops"), "array_ops", "gather ones_like pad shape size transpose where zeros_like"),
    (V1, (_TOP, "python.ops.array_ops"), "array_ops",
        _v1("gather ones_like pad shape size transpose where zeros_like")),
    (V1, (_TOP, "python.ops.array_ops"), "array_ops", "placeholder placeholder_with_default where_v2=where"),
    (BOTH, (_TOP, "python.ops.array_ops"), "array_ops", "broadcast_dynamic_shape identity_n strided_slice"),
    (BOTH, (_TOP, "python.ops.math_ops"), "array_ops", "range"),
    (BOTH, (_TOP, "linalg"), "array_ops", "eye"),
    (BOTH, (_TOP, "python.ops.array_ops"), "array_ops", "unique"),
    (BOTH, (_TOP,), "array_ops", "dynamic_stitch"),
    (V2, (_TOP,), "array_ops", "reverse_sequence"),
    (V1, (_TOP,), "array_ops", _v1("reverse_sequence")),
    (V2, (_TOP,), "array_ops", "boolean_mask"),
    (V1, (_TOP, "python.ops.array_ops"), "array_ops", _v1("boolean_mask")),
    (BOTH, (_TOP,), "sorting", "argsort sort"),
    (BOTH, ("math", "nn"), "sorting", "top_k"),
    (V2, (_TOP,), "scatter_ops", "gather_nd"),
    (V1, (_TOP, "manip", "python.ops.array_ops"), "scatter_ops", _v1("gather_nd") + " scatter_nd"),
    (BOTH, (_TOP,), "scatter_ops", """scatter_nd tensor_scatter_nd_add tensor_scatter_nd_max tensor_scatter_nd_min
        tensor_scatter_nd_sub tensor_scatter_nd_update"""),
    (V1, (_TOP,), "scatter_ops", """tensor_scatter_add=tensor_scatter_nd_add tensor_scatter_sub=tensor_scatter_nd_sub
        tensor_scatter_update=tensor_scatter_nd_update"""),
    # Neural networks
    (BOTH, ("nn",), "raw", "elu relu relu6 sigmoid softplus tanh"),
    (BOTH, ("nn",), "nn", "bias_add l2_loss"),
    (V2, ("nn",), "embedding", "embedding_lookup"),
    (V1, ("nn", "python.ops.embedding_ops"), "embedding", _v1("embedding_lookup")),
    (BOTH, ("nn", "math"), "nn", "l2_normalize log_softmax softmax"),
    (BOTH, ("nn",), "nn", "sigmoid_cross_entropy_with_logits sparse_softmax_cross_entropy_with_logits"),
    (V2, ("nn",), "nn", "moments softmax_cross_entropy_with_logits"),
    (V1, ("nn",), "nn", _v1("moments softmax_cross_entropy_with_logits") + " softmax_cross_entropy_with_logits_v2"),
    (BOTH, ("nn",), "windows", "avg_pool1d max_pool1d max_pool2d"),
    (V2, ("nn",), "windows", "avg_pool avg_pool2d conv2d max_pool"),
    (V1, ("nn",), "windows",
        _v1("avg_pool conv2d max_pool") + " avg_pool2d=avg_pool_v1 avg_pool_v2=avg_pool max_pool_v2=max_pool"),
    (V2, ("nn",), "dropout", "dropout"),
    (V1, ("nn",), "dropout", _v1("dropout")),
    (BOTH, ("nn.experimental",), "dropout", "stateless_dropout"),
    # Random numbers
    (V2, ("random",), "seeds", "set_seed"),
    (V1, (_TOP, "random", "python.framework.random_seed"), "seeds", "get_seed set_random_seed=set_seed"),
    (BOTH, ("random",), "random_ops", "categorical gamma normal shuffle truncated_normal uniform"),
    (V2, ("random",), "random_ops", "poisson"),
    (V1, ("random",), "random_ops", "multinomial poisson=poisson_v1"),
    (V1, (_TOP, "python.ops.random_ops"), "random_ops", """multinomial random_gamma=gamma random_normal=normal
        random_poisson=poisson_v1 random_shuffle=shuffle random_uniform=uniform truncated_normal"""),
    (BOTH, ("random",), "stateless_random", """fold_in split stateless_categorical stateless_gamma stateless_normal
        stateless_poisson stateless_truncated_normal stateless_uniform"""),
    (V1, ("random",), "stateless_random", "stateless_multinomial"),
    (BOTH, ("random.experimental",), "stateless_random",
        "stateless_fold_in=fold_in stateless_shuffle stateless_split=split"),
    (BOTH, ("random", "random.experimental"), "generator",
        "Algorithm Generator create_rng_state get_global_generator set_global_generator"),
    # Control flow, functions and gradients
    (BOTH, (_TOP, "python.ops.control_flow_ops"), "control_flow", "group no_op"),
    (V2, (_TOP,), "control_flow", "tuple=gated"),
    (V1, (_TOP, "python.ops.control_flow_ops"), "control_flow", "tuple=gated_v1"),
    (BOTH, ("python.ops.control_flow_ops",), "control_flow", "with_dependencies"),
    (BOTH, (_TOP, "python.ops.control_flow_ops"), "branches", "case switch_case"),
    (BOTH, (_TOP,), "vectorized", "vectorized_map"),
    (V2, (_TOP,), "branches", "cond"),
    (V1, (_TOP,), "branches", _v1("cond")),
    (BOTH, ("python.ops.control_flow_ops",), "branches", _v1("cond")),
    (V2, (_TOP,), "loops", "while_loop"),
    (V1, (_TOP,), "loops", _v1("while_loop")),
    (BOTH, ("python.ops.control_flow_ops",), "loops", _v1("while_loop")),
    (BOTH, (_TOP, "python.ops.tensor_array_ops"), "tensor_array", "TensorArray TensorArraySpec"),
    (BOTH, (_TOP, "python.ops.functional_ops"), "functional", "foldl foldr map_fn scan"),
    (BOTH, ("python.ops.map_fn",), "functional", "map_fn"),
    (BOTH, (_TOP,), "printing", "print=print_v2"),
    (V1, (_TOP,), "printing", "Print"),
    (BOTH, ("strings",), "printing", "format=string_format"),
    (BOTH, ("python.ops.string_ops",), "printing", "string_format"),
    (BOTH, (_TOP,), "logs", "get_logger"),
    (V1, ("logging", "python.platform.tf_logging"), "logs", """DEBUG ERROR FATAL INFO WARN debug error fatal flush
        get_verbosity info log log_every_n log_first_n log_if set_verbosity vlog=log warn=warning warning"""),
    (BOTH, (_TOP,), "callbacks", "numpy_function py_function"),
    (V1, (_TOP,), "callbacks", "py_func"),
    (BOTH, ("python.ops.script_ops",), "callbacks", "eager_py_func=py_function numpy_function py_func"),
    # Assertions
    (BOTH, (_TOP, "debugging", "python.ops.control_flow_ops"), "assertions", "Assert"),
    (V2, (_TOP,), "assertions", "assert_equal assert_greater assert_less"),
    (V2, (_TOP,), "shape_assertions", "assert_rank"),
    (V2, ("debugging",), "assertions", _VALUE_CHECKS + " assert_all_finite"),
    (V1, (_TOP, "debugging", "python.ops.check_ops"), "assertions", _v1(_VALUE_CHECKS) + _OTHER_CHECKS),
    (V2, ("debugging",), "assertions", _OTHER_CHECKS),
    (V1, ("debugging",), "assertions", _v1("assert_all_finite")),
    (V1, (_TOP,), "assertions", "add_check_numerics_ops verify_tensor_all_finite=assert_all_finite_v1"),
    (BOTH, ("math",), "assertions", "is_non_decreasing is_strictly_increasing"),
    (V1, (_TOP, "debugging"), "assertions", "is_non_decreasing is_strictly_increasing"),
    (V1, ("debugging",), "raw", "is_finite is_inf is_nan"),
    (V2, ("debugging",), "shape_assertions", _RANK_CHECKS),
    (V1, (_TOP, "debugging", "python.ops.check_ops"), "shape_assertions", _v1(_RANK_CHECKS)),
    (BOTH, ("debugging",), "shape_assertions", "assert_shapes"),
    (BOTH, (_TOP,), "shape_assertions", "ensure_shape"),
    (BOTH, ("debugging",), "devices", "get_log_device_placement set_log_device_placement"),
    (BOTH, (_TOP,), "function", "function"),
    (BOTH, ("types.experimental",), "function", "GenericFunction=Function PolymorphicFunction=Function"),
    (BOTH, ("types.experimental",), "tracing", "ConcreteFunction"),
    (BOTH, (_TOP,), "func_graph", "inside_function"),
    (BOTH, ("autograph",), "autograph.api", "set_verbosity to_code trace"),
    (V2, ("autograph",), "autograph.api", "to_graph"),
    (V1, ("autograph",), "autograph.api", _v1("to_graph")),
    (BOTH, ("autograph.experimental",), "autograph.api", "Feature do_not_convert set_loop_options"),
    (BOTH, ("data",), "datasets", "Dataset Iterator"),
    (BOTH, ("config",), "function", """experimental_functions_run_eagerly=functions_run_eagerly
        experimental_run_functions_eagerly=run_functions_eagerly functions_run_eagerly run_functions_eagerly"""),
    (BOTH, (_TOP,), "module", "Module"),
    (BOTH, (_TOP,), "gradients", "AggregationMethod GradientTape UnconnectedGradients"),
    (V2, (_TOP,), "gradients", "gradients hessians"),
    (BOTH, (_TOP,), "custom_gradients",
        "RegisterGradient custom_gradient grad_pass_through no_gradient recompute_grad"),
    (BOTH, ("python.framework.ops",), "custom_gradients", "NotDifferentiable=no_gradient RegisterGradient"),
    (V1, (_TOP,), "custom_gradients", "NoGradient=no_gradient NotDifferentiable=no_gradient"),
    (V1, ("contrib.layers",), "custom_gradients", "recompute_grad"),
    (V1, (_TOP,), "gradients", _v1("gradients hessians")),
    # Variables and training
    (V2, (_TOP,), "variables", "Variable"),
    (V1, (_TOP,), "variables", "Variable=VariableV1"),
    (BOTH, (_TOP,), "state_ops", "trainable_variables"),
    (BOTH, ("python.ops.variables",), "variables", "RefVariable Variable VariableV1"),
    (BOTH, ("python.ops.resource_variable_ops",), "variables", "ResourceVariable"),
    (BOTH, ("python.ops.resource_variable_ops",), "handle_ops", """assign_add_variable_op assign_sub_variable_op
        assign_variable_op is_resource_variable read_variable_op resource_gather resource_scatter_add
        resource_scatter_div resource_scatter_max resource_scatter_min resource_scatter_mul resource_scatter_sub
        resource_scatter_update var_handle_op var_is_initialized_op variable_shape"""),
    (BOTH, (_TOP, "python.ops.variables", "python.ops.variable_scope"), "variable_creation",
        "VariableAggregation VariableSynchronization variable_creator_scope"),
    (BOTH, ("python.ops.variables",), "variable_creation", "VariableAggregationV2=VariableAggregation"),
    (V1, (_TOP, "python.ops.state_ops"), "state_ops", """assign assign_add assign_sub count_up_to
        is_variable_initialized scatter_add scatter_div scatter_max scatter_min scatter_mul scatter_nd_add
        scatter_nd_sub scatter_nd_update scatter_sub scatter_update"""),
    (V1, ("python.ops.state_ops",), "state_ops", "scatter_nd_max scatter_nd_min"),
    (V1, (_TOP, "python.ops.state_ops"), "variables", "batch_scatter_update"),
    (V1, (_TOP, "python.ops.variables"), "state_ops", """all_variables=global_variables assert_variables_initialized
        global_variables global_variables_initializer initialize_all_variables=global_variables_initializer
        initialize_local_variables=local_variables_initializer initialize_variables=variables_initializer
        is_variable_initialized local_variables local_variables_initializer model_variables moving_average_variables
        report_uninitialized_variables trainable_variables variables_initializer"""),
    (V1, (_TOP,), "state_ops", "initialize_all_tables=tables_initializer tables_initializer"),
    (V1, ("initializers",), "state_ops", """global_variables=global_variables_initializer
        local_variables=local_variables_initializer tables_initializer variables=variables_initializer"""),
    (V1, (_TOP, "python.ops.variable_scope"), "variable_scope",
        "VariableScope get_local_variable get_variable get_variable_scope variable_op_scope variable_scope"),
    (V1, (_TOP, "python.ops.variable_scope"), "sharing", "AUTO_REUSE"),
    (V1, ("python.ops.variable_scope",), "variables", "variable=VariableV1"),
    (V1, ("contrib.eager", "python.ops.variable_scope"), "variable_store", "EagerVariableStore"),
    (V1, (_TOP, "python.ops.template"), "template", "make_template"),
    (V1, (_TOP, "python.eager.wrap_function"), "wrapped_function", "wrap_function"),
    (V1, (_TOP, "python.ops.partitioned_variables"), "partitioned",
        "fixed_size_partitioner min_max_variable_partitioner variable_axis_size_partitioner"),
    (V1, (_TOP, "python.ops.partitioned_variables"), "variable_scope", "create_partitioned_variables"),
    (V1, ("python.ops.variables",), "partitioned", "PartitionedVariable"),
    (V1, ("python.ops.variable_scope",), "partitioned", "_PartitionInfo=PartitionInfo"),
    (V1, ("python.ops.init_ops",), "initializers", "identity_initializer=Identity"),
    (V1, (_TOP, "python.ops.variable_scope"), "regularizers", "no_regularizer"),
    (V1, ("losses",), "regularizers", "get_regularization_loss get_regularization_losses"),
    (V1, ("contrib.layers",), "regularizers",
        "apply_regularization l1_l2_regularizer l1_regularizer l2_regularizer sum_regularizer"),
    (BOTH, (_TOP, "python.ops.init_ops"), "initializers", "ones_initializer=Ones zeros_initializer=Zeros"),
    (V2, (_TOP,), "initializers", """constant_initializer=ConstantV2 random_normal_initializer=RandomNormal
        random_uniform_initializer=RandomUniform"""),
    (V1, (_TOP, "python.ops.init_ops"), "initializers", """constant_initializer=Constant
        glorot_normal_initializer=GlorotNormal
        glorot_uniform_initializer=GlorotUniform
        random_normal_initializer=RandomNormalV1 random_uniform_initializer=RandomUniformV1
        truncated_normal_initializer=TruncatedNormal uniform_unit_scaling_initializer=UniformUnitScaling
        variance_scaling_initializer=VarianceScaling"""),
    (V1, ("initializers",), "initializers", """constant=Constant glorot_normal=GlorotNormal glorot_uniform=GlorotUniform
        he_normal he_uniform identity=Identity lecun_normal lecun_uniform ones=Ones random_normal=RandomNormalV1
        random_uniform=RandomUniformV1 truncated_normal=TruncatedNormal uniform_unit_scaling=UniformUnitScaling
        variance_scaling=VarianceScaling zeros=Zeros"""),
    (V1, ("contrib.layers",), "initializers", """variance_scaling_initializer=contrib_variance_scaling
        xavier_initializer xavier_initializer_conv2d=xavier_initializer"""),
    (V1, ("train", "python.training.optimizer"), "optimizer", "Optimizer"),
    (V1, ("train",), "optimizers", """AdadeltaOptimizer AdagradOptimizer AdamOptimizer GradientDescentOptimizer
        MomentumOptimizer RMSPropOptimizer"""),
    (V1, ("train",), "global_step", "create_global_step get_global_step get_or_create_global_step global_step"),
    # Messages
    (V1, (_TOP,), "protos", """AttrValue ConfigProto Event GPUOptions GraphDef GraphOptions HistogramProto MetaGraphDef
        NameAttrList NodeDef OptimizerOptions RunOptions SessionLog Summary SummaryMetadata TensorInfo"""),
    (V1, ("summary",), "protos", "Event SessionLog Summary"),
    (V1, ("train",), "protos", "SaverDef"),
    (BOTH, ("train",), "protos", _FEATURES + " Example SequenceExample"),
    *((BOTH, (f"core.{module}_pb2",), "protos", messages) for module, messages in _MESSAGES.items()),
    (BOTH, ("python.training.checkpoint_state_pb2",), "protos", "CheckpointState"),
    # Graphs, checkpoints and models in files
    (BOTH, (_TOP, "graph_util"), "saving.graph_defs", "import_graph_def"),
    (BOTH, (_TOP, "python.framework.tensor_util"), "saving.graph_defs", "make_ndarray make_tensor_proto"),
    (BOTH, ("python.framework.tensor_util",), "saving.graph_defs", "MakeNdarray=make_ndarray"),
    (BOTH, ("io", "python.framework.graph_io"), "saving.graph_defs", "write_graph"),
    (V1, ("train",), "saving.graph_defs", "write_graph"),
    (V1, ("graph_util",), "saving.graph_defs", "convert_variables_to_constants extract_sub_graph"),
    (BOTH, ("python.framework.graph_util",), "saving.graph_defs", "convert_variables_to_constants extract_sub_graph"),
    (BOTH, ("train",), "saving.checkpoint_files",
        "get_checkpoint_state latest_checkpoint list_variables load_checkpoint load_variable"),
    (V1, ("train",), "saving.checkpoint_files", """NewCheckpointReader=CheckpointReader checkpoint_exists
        init_from_checkpoint remove_checkpoint update_checkpoint_state"""),
    (V1, ("python.pywrap_tensorflow",), "saving.checkpoint_files", "NewCheckpointReader=CheckpointReader"),
    (V1, ("train", "python.training.saver"), "saving.saver", "Saver import_meta_graph"),
    (V1, ("train",), "saving.meta_graphs", "export_meta_graph"),
    (V2, ("train",), "saving.checkpoint", "Checkpoint"),
    (V1, ("train",), "saving.checkpoint", "Checkpoint=CheckpointV1"),
    (BOTH, ("train",), "saving.checkpoint", "CheckpointManager CheckpointOptions"),
    (BOTH, ("saved_model",), "saving.builder", f"{_TAGS} {_SIGNATURE_KEYS} contains_saved_model"),
    (V1, ("saved_model.tag_constants", "python.saved_model.tag_constants"), "saving.builder", _TAGS),
    (V1, ("saved_model.signature_constants", "python.saved_model.signature_constants"), "saving.builder",
        _SIGNATURE_KEYS),
    (V1, ("saved_model",), "saving.builder", "Builder=SavedModelBuilder simple_save"),
    (V1, ("saved_model.builder", "python.saved_model.builder"), "saving.builder", "SavedModelBuilder"),
    (V1, ("saved_model", "saved_model.loader", "python.saved_model.loader"), "saving.builder",
        "load maybe_saved_model_directory=contains_saved_model"),
    (V1, ("saved_model", "saved_model.utils", "python.saved_model.utils"), "saving.builder",
        "build_tensor_info get_tensor_from_tensor_info"),
    (V1, ("saved_model", "saved_model.signature_def_utils", "python.saved_model.signature_def_utils"), "saving.builder",
        "build_signature_def classification_signature_def predict_signature_def regression_signature_def"),
    (BOTH, ("saved_model",), "saving.save", "SaveOptions save"),
    (V2, ("saved_model",), "saving.load", "LoadOptions load"),
    (V1, ("saved_model",), "saving.load", "load_v2=load"),
    (BOTH, ("saved_model",), "tables", "Asset"),
    (BOTH, ("lookup",), "tables", "KeyValueTensorInitializer StaticHashTable TextFileIndex TextFileInitializer"),
    # Records and logs
    (BOTH, ("io",), "records", f"{_PARSED} TFRecordOptions TFRecordWriter read_file write_file"),
    (V2, ("io",), "records", "parse_example parse_single_example=parse_example"),
    (V1, (_TOP, "io"), "records",
        f"{_PARSED} parse_example=parse_example_v1 parse_single_example=parse_example_v1 read_file write_file"),
    (V1, ("io", "python_io"), "records", "TFRecordCompressionType TFRecordOptions TFRecordWriter tf_record_iterator"),
    (V1, ("summary",), "summary", "FileWriter histogram image merge merge_all scalar tensor_summary text"),
    (V1, ("train",), "summary", "summary_iterator"),
    (V2, ("summary",), "summary_v2", """SummaryWriter create_file_writer create_noop_writer flush graph histogram image
        record_if scalar should_record_summaries text trace_export trace_off trace_on write"""),
    (V2, ("summary.experimental",), "summary_v2", "get_step set_step"),
]  # fmt: skip


class Target(NamedTuple):
    module: str
    attribute: str


#: A namespace maps each name to its implementation, or to an inner namespace.
Tree = dict[str, "Target | Tree"]


@functools.cache
def _own_tree(api: int) -> Tree:
    root: Tree = {}
    for apis, namespaces, module, names in _ROWS:
        for namespace in namespaces if api in apis else ():
            node = root
            for part in namespace.split(".") if namespace else ():
                inner = node.setdefault(part, {})
                assert isinstance(inner, dict)
                node = inner
            for entry in names.split():
                name, _, attribute = entry.partition("=")
                node[name] = Target(module, attribute or name)
    return root


@functools.cache
def tree(api: int) -> Tree:
    """All the names of an API. Each API has both under `compat`."""
    root = _own_tree(api)
    compat = root["compat"]
    assert isinstance(compat, dict)
    compat.update(v1=_own_tree(1), v2=_own_tree(2))
    return root


def lookup(api: int, path: list[str]) -> Target | Tree | None:
    """What a dotted name is in an API. Parts after an implementation are its own attributes."""
    node: Target | Tree | None = tree(api)
    for part in path:
        if isinstance(node, dict):
            node = node.get(part)
    return node
