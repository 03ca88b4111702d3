target_sources(symmem_objects PRIVATE form.cpp bulk_exchange.cu copy_engine.cu packet_exchange.cu)
