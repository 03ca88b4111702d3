# Exhaustive checks of the protocols' logic. spin's memory is sequentially consistent, so they say
# nothing of memory orders.

find_program(SYMMEM_SPIN spin)
if(NOT SYMMEM_SPIN)
  add_test(NAME models COMMAND ${CMAKE_COMMAND} -E echo "skipped: spin is not installed")
  set_tests_properties(models PROPERTIES LABELS models SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

# Checks `model` with the macro `variant` defined. spin must print `verdict`.
function(check_model model variant verdict)
  string(TOLOWER models.${model}.${variant} name)
  set(directory ${CMAKE_CURRENT_BINARY_DIR}/${name})  # spin compiles its verifier where it runs.
  configure_file(${model}.pml ${directory}/model.pml COPYONLY)
  configure_file(counters.pml ${directory} COPYONLY)
  add_test(NAME ${name} WORKING_DIRECTORY ${directory}
    COMMAND ${SYMMEM_SPIN} -D${variant} -run -O0 -w20 model.pml)
  set_tests_properties(${name} PROPERTIES LABELS models TIMEOUT 120
    PASS_REGULAR_EXPRESSION "${verdict}" FAIL_REGULAR_EXPRESSION "depth too small|out of memory")
endfunction()

set(sound "errors: 0")
set(wrong "pan:1: assertion violated")
set(hangs "pan:1: invalid end state")

check_model(barrier INTACT ${sound})
check_model(barrier IGNORES_WRAP ${wrong})
check_model(barrier WANTS_EQUAL ${hangs})

check_model(signals INTACT ${sound})
check_model(signals SHARES_TICKETS ${wrong})
check_model(signals LOSES_COUNT ${hangs})

check_model(outboxes INTACT ${sound})
check_model(outboxes ONE_OUTBOX ${wrong})

check_model(replies INTACT ${sound})
check_model(replies COLLECTS_LATE ${wrong})

check_model(packets INTACT ${sound})
check_model(packets ROOT_RUNS_AHEAD ${hangs})
check_model(packets NEVER_CLEARS ${wrong})
check_model(packets CLEARS_LATE ${hangs})

check_model(uneven INTACT ${sound})
check_model(uneven LONG_IS_SILENT ${hangs})
check_model(uneven TRUSTS_ITSELF ${wrong})
check_model(uneven SIGNS_ONLY_ONCE ${hangs})

check_model(scheduler INTACT ${sound})
check_model(scheduler NO_TAKE_OVER ${hangs})
check_model(scheduler NO_RECALL ${hangs})
check_model(scheduler SKIPS_RUNNING ${wrong})
check_model(scheduler RESTARTS ${wrong})
check_model(scheduler NEVER_PUTS_OFF ${hangs})
check_model(scheduler NO_CATCH_UP ${wrong})

check_model(claims INTACT ${sound})
check_model(claims TRUSTS_CLAIMS ${wrong})
check_model(claims NEVER_REOPENS ${wrong})
check_model(claims SHUTS_BLINDLY ${wrong})
check_model(claims CLAIMS_EARLY ${wrong})

check_model(messages INTACT ${sound})
check_model(messages IGNORES_ROOM ${wrong})
check_model(messages WIDE_WAITS_FOR_ONE ${wrong})
check_model(messages WAITS_FOR_POOL ${hangs})
check_model(messages RETURNS_POOL_EARLY ${wrong})
check_model(messages GRANTS_UNASKED ${wrong})
check_model(messages WITHDRAWS_AT_ONCE ${wrong})

check_model(rings INTACT ${sound})
check_model(rings NEVER_CLEARS ${wrong})
check_model(rings CLEARS_ONE ${wrong})
check_model(rings CLEARS_BOTH ${hangs})
check_model(rings CLEARS_LATE ${hangs})

check_model(staging INTACT ${sound})
check_model(staging TWO_OUTBOXES ${wrong})
check_model(staging ONE_INBOX ${wrong})
check_model(staging NO_WAIT ${wrong})
check_model(staging ARRIVES_EARLY ${wrong})
check_model(staging SKIPS_ARRIVAL ${hangs})
check_model(staging STAGES_EARLY ${wrong})

check_model(doorbell INTACT ${sound})
check_model(doorbell POLLS_BEFORE_ARMING ${hangs})
