target_sources(symmem_objects PRIVATE
  log.cpp names.cpp parse.cpp progress.cpp rank_names.cpp settings.cpp text.cpp tuning.cpp)
