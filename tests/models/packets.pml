/* The GPU's packet protocols. A packet is data and the call's epoch in one atomic store. Each call
 * pushes a header packet to every peer, and data packets if this rank is a sender. It ends once it
 * has every header and all its data. Calls alternate between two sets of slots. The last two
 * calls before the epoch wraps each clear the next call's set.
 *
 * Two calls in four are broadcasts: their root needs no data, and the other ranks' slots lie idle.
 * No packet is overwritten before it is read, and no stale one is taken.
 *
 * ROOT_RUNS_AHEAD  waits for data only, and not for headers.
 * NEVER_CLEARS     lets the epoch wrap while a slot lies idle.
 * CLEARS_LATE      clears after its headers, when a peer may be in the next call.
 */

#define EPOCHS 4
#define EMPTY 255
#define CALLS 12
#include "counters.pml"

#define sends(rank, call) ((rank) == 0 || (call) % 4 == 0 || (call) % 4 == 3)

/* A slot holds the true number of the call that wrote it. The protocol sees that wrapped. */
byte headers[2 * RANKS * RANKS];
byte packets[2 * RANKS * RANKS];
#define slot(owner, sender) (((call % 2) * RANKS + (owner)) * RANKS + (sender))
#define peer ((_pid + distance) % RANKS)

inline push_header() { headers[slot(peer, _pid)] = call }

inline push_data() {
  d_step {
    if
    :: sends(_pid, call) -> packets[slot(peer, _pid)] = call
    :: else
    fi
  }
}

inline receive(packet) {
  d_step { packet != EMPTY && wrapped(packet) == wrapped(call) -> assert(packet == call) }
}

inline clear() {
  d_step {
    if
    :: wrapped(call) >= EPOCHS - 2 ->
       for (distance : 0 .. RANKS - 1) {
         packets[(((call + 1) % 2) * RANKS + _pid) * RANKS + distance] = EMPTY
       }
    :: else
    fi;
    distance = 0
  }
}

active [RANKS] proctype rank() {
  byte call, distance;
  for (call : 1 .. CALLS) {
#if !defined(NEVER_CLEARS) && !defined(CLEARS_LATE)
    clear();
#endif
    for (distance : 1 .. RANKS - 1) {
      if /* The stores are relaxed, so either may land first. */
      :: push_header(); push_data()
      :: push_data(); push_header()
      fi
    }
#ifdef CLEARS_LATE
    clear();
#endif
    for (distance : 1 .. RANKS - 1) {
#ifndef ROOT_RUNS_AHEAD
      receive(headers[slot(_pid, peer)]);
#endif
      if
      :: sends(peer, call) -> receive(packets[slot(_pid, peer)])
      :: else
      fi
    }
  }
}
