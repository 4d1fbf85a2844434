weft_test(compiler
  SOURCES codegen/kernels_test.cc ir/ir_test.cc ir/primitives_test.cc model/inference_test.cc plan/plan_test.cc
          property_test.cc
  LIBRARIES weft_test_support rapidcheck)
weft_test(partition
  SOURCES model/memory_limit_test.cc partition/shards_test.cc partition/slices_test.cc
          partition/splitting_test.cc partition/time_test.cc partition/topology_test.cc
  LIBRARIES weft_test_support)
weft_test(precision
  SOURCES codegen/products_test.cc plan/epilogues_test.cc simplify/attention_test.cc simplify/cases.cc
          simplify/cells_test.cc simplify/plans_test.cc simplify/values_test.cc
  LIBRARIES weft_test_support)
weft_test(layers
  SOURCES model/layers/behaviour_test.cc model/layers/errors_test.cc model/layers/higher_orders_test.cc
          model/layers/layer_cases.cc model/layers/one_layer.cc model/layers/operator_cases.cc
          model/layers/spectral_test.cc model/layers/table_test.cc
  LIBRARIES weft_test_support)
weft_test(derivatives SOURCES autodiff/derivatives_test.cc LIBRARIES weft_test_support weft::frontend)
weft_tests_on_the_simulated_gpu(compiler partition precision layers derivatives)
