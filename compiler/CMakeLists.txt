weft_library(compiler
  SOURCES
    ir/builder.cc ir/collectives.cc ir/function.cc ir/instruction.cc ir/ops.cc ir/rewriter.cc ir/scalar_op.cc ir/text.cc
    ir/type.cc ir/verify.cc
    layers/cells.cc layers/parallel_in_time.cc
    layers/infer_dims.cc layers/layer_graph.cc layers/lower_model.cc layers/registry.cc layers/scope.cc
    layers/settle_rows.cc layers/weights_table.cc
    passes/attention.cc passes/batch_over_steps.cc passes/bucket_all_reduces.cc passes/columns.cc passes/composites.cc
    passes/dead_code.cc passes/differentiate.cc passes/fold_addends.cc passes/gradient_rules.cc passes/narrow.cc
    passes/place_collectives.cc passes/recurrence.cc passes/roll_loops.cc passes/rotate_scans.cc passes/simplify.cc
    passes/specialize_to_rank.cc passes/split_before_elementwise.cc passes/split_products.cc
    passes/stage_long_reductions.cc passes/sum_after_scans.cc
    passes/axis_labels.cc passes/propagate_shards.cc passes/varying.cc
    passes/multigrid/expand.cc passes/multigrid/grid.cc passes/multigrid/solver.cc passes/multigrid/steps.cc
    passes/multigrid/time_group.cc
    training/averaging.cc training/callback_effects.cc training/known_parameters.cc training/optimizers.cc
    training/replicas.cc training/step.cc
    plan/allocate.cc plan/alternatives.cc plan/bufferize.cc plan/build_nest.cc plan/fuse.cc plan/nest.cc plan/packing.cc
    plan/plan.cc plan/plan_text.cc plan/recompute.cc plan/schedule.cc plan/segments.cc
    plan/strategy.cc plan/task.cc plan/view.cc
    codegen/convolutions.cc codegen/cuda.cc codegen/indexing.cc codegen/kernel_form.cc codegen/kernel_writer.cc
    codegen/nests.cc
    codegen/node_writer.cc codegen/prelude.cc codegen/product_tiling.cc codegen/products.cc codegen/windows.cc
    inference/data_use.cc inference/inference.cc inference/provenance.cc
    compile.cc losses.cc model_summary.cc preprocessing.cc program.cc topology.cc
    layers/initializers.cc
  PUBLIC weft::proto)

# Nothing refers to a lowering but its own registration, so a static archive would drop it.
weft_library(lowerings OBJECT
  SOURCES
    layers/lowerings/activations.cc
    layers/lowerings/collectives.cc
    layers/lowerings/combinations.cc
    layers/lowerings/comparisons.cc
    layers/lowerings/dense.cc
    layers/lowerings/external.cc
    layers/lowerings/fourier.cc
    layers/lowerings/images.cc
    layers/lowerings/indexing.cc
    layers/lowerings/losses.cc
    layers/lowerings/normalization.cc
    layers/lowerings/operators.cc
    layers/lowerings/random.cc
    layers/lowerings/recurrent.cc
    layers/lowerings/reductions.cc
    layers/lowerings/transforms.cc
    layers/lowerings/windows.cc
  PUBLIC weft::proto)
target_link_libraries(weft_compiler INTERFACE $<TARGET_OBJECTS:weft_lowerings>)
add_dependencies(weft_compiler weft_lowerings)
