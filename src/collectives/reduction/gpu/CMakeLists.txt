target_sources(symmem_objects PRIVATE form.cpp bulk_reduction.cu dense_one_shot.cu dense_two_shot.cu multicast.cu packet_all_reduce.cu packet_reduction.cu two_shot_sum.cu)
