target_sources(symmem_objects PRIVATE
  bulk_exchange.cu
  bulk_reduction.cu
  census.cpp
  copy_engine.cu
  dense_one_shot.cu
  dense_two_shot.cu
  engine.cpp
  fast_forward.cu
  monitor.cpp
  multicast.cu
  packet_all_reduce.cu
  packet_exchange.cu
  packet_reduction.cu
  rms_norm.cu
  signals.cu
  transfer.cu
  two_shot_sum.cu)
