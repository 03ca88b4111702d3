target_sources(symmem_objects PRIVATE bulk_exchange.cu copy_engine.cu packet_exchange.cu)
