function(weft_example name)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE weft::frontend ${ARGN})
  weft_warnings(${name})
endfunction()

weft_example(lenet)
weft_example(lstm)
weft_example(train_in_process weft::runtime)
