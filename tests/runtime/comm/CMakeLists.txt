weft_test_library(teams SOURCES teams.cc LIBRARIES weft_test_support)
target_link_libraries(weft_teams PRIVATE MPI::MPI_CXX)
target_compile_options(weft_teams PRIVATE -O0)

weft_test(collectives RANKS 4 SOURCES collective_layers_test.cc own_samples_test.cc primitives_test.cc
  LIBRARIES weft_teams weft::frontend)
weft_test(sharding RANKS 4 SOURCES classifier_test.cc plain_classifier.cc sharded_runs_test.cc
  LIBRARIES weft_teams weft::frontend)
weft_test(splitting RANKS 4 SOURCES random_model.cc splitting_test.cc LIBRARIES weft_teams weft::frontend)
weft_test(averaging RANKS 4 SOURCES averaging_test.cc LIBRARIES weft_teams weft::frontend)
weft_test(time RANKS 4 SOURCES sequence_model.cc time_test.cc LIBRARIES weft_teams weft::frontend)
weft_tests_on_the_simulated_gpu(collectives)
# Only the collectives differ without NCCL, and the longest sequences would take minutes.
weft_tests_on_the_simulated_gpu(sharding splitting averaging time EXCEPT */cuda *ThreeLevels*)
