weft_test(second_order SOURCES kfac_test.cc lbfgs_test.cc LIBRARIES weft_test_support weft::frontend)
weft_test(second_order_ranks RANKS 4 SOURCES ranks_test.cc LIBRARIES weft_teams weft::frontend)
weft_tests_on_the_simulated_gpu(second_order)
