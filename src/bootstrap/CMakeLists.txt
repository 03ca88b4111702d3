target_sources(symmem_objects PRIVATE
  blame.cpp call_order.cpp control.cpp gather_team.cpp join.cpp launcher.cpp launcher_claims.cpp
  local_team.cpp message.cpp phase.cpp server.cpp shared_health.cpp socket_exchange.cpp
  store_gather.cpp survivors.cpp thread_exchange.cpp wait.cpp watcher.cpp)
