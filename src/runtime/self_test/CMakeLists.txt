target_sources(symmem_objects PRIVATE known_answers.cpp self_test.cpp trial.cpp)
