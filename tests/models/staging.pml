/* The GPU's staged pipeline, for one block of each rank. A call pushes, pulls or does both, and the
 * next call may lay the staging out in another way. It ends without a barrier, so a rank can be a
 * call ahead of a peer that still pulls from it. barrier.pml and packets.pml cover the counters.
 *
 * Every read finds what its own call and round wrote, each stage sees every round, and all finish.
 *
 * TWO_OUTBOXES   forgets that an arrival does not cover the pull that follows it.
 * ONE_INBOX      pushes a round into the slots that the round before is still in.
 * NO_WAIT        does not wait for the ranks' last step.
 * ARRIVES_EARLY  arrives before it has processed its round.
 * SKIPS_ARRIVAL  arrives only in a step that processes a round.
 * STAGES_EARLY   uses the staging before it has every rank's header.
 */

#include "counters.pml"

#define CALLS 2
#define ROUNDS 4

#ifdef ONE_INBOX
#define INBOX_SETS 1
#else
#define INBOX_SETS 2
#endif
#ifdef TWO_OUTBOXES
#define OUTBOX_SETS 2
#else
#define OUTBOX_SETS 3
#endif

bool call_pushes[CALLS];
bool call_pulls[CALLS];
#define pushes call_pushes[call]
#define pulls call_pulls[call]

byte headers[RANKS];  /* The calls that each rank has begun. */
byte arrivals[RANKS];

/* As `Tiling` lays it out. */
#define SLOTS (2 * RANKS + 3)
byte staging[RANKS * SLOTS];
#define inboxes (pushes * RANKS)
#define inbox(owner, round, sender) \
  staging[(owner) * SLOTS + (round) % INBOX_SETS * inboxes + (sender)]
#define outbox(owner, round) staging[(owner) * SLOTS + 2 * inboxes + (round) % OUTBOX_SETS]

#define input(round) (2 * (call * ROUNDS + (round)) + 1)
#define result(round) (input(round) + 1)

#define process_lag pushes
#define pull_lag (pushes + pulls)
#define exists(round) ((round) >= 0 && (round) < ROUNDS)
#define all_reach(counts, wanted) \
  (counts[0] >= wanted && counts[1] >= wanted && counts[2] >= wanted)

/* A stage is one step of the model. Whatever could be overwritten in the middle of a stage could be
 * overwritten just before it too. */
#define when(condition, work) if :: condition -> work :: else fi
#define stage(lag, work) \
  d_step { \
    round = step - (lag); \
    when(exists(round), for (peer : 0 .. RANKS - 1) { work }; rounds_done++); \
    round = 0; \
    peer = 0 \
  }

inline arrive() {
  if
#ifdef SKIPS_ARRIVAL
  :: step + 1 != ROUNDS + pull_lag && step >= process_lag -> arrivals[me]++
#else
  :: step + 1 != ROUNDS + pull_lag -> arrivals[me]++
#endif
  :: else
  fi;
  awaited = awaited + (step + 1 != ROUNDS + pull_lag)
}

#define push when(pushes, inbox(peer, round, me) = input(round))
#define process \
  when(pushes, assert(inbox(me, round, peer) == input(round))); \
  when(pulls, outbox(me, round) = result(round))
#define pull when(pulls, assert(outbox(peer, round) == result(round)))

proctype rank(byte me) {
  byte call, step, peer, awaited, rounds_done;
  short round;
  for (call : 0 .. CALLS - 1) {
    headers[me] = call + 1;
#ifndef STAGES_EARLY
    all_reach(headers, call + 1);
#endif
    for (step : 0 .. ROUNDS + pull_lag - 1) {
#ifndef NO_WAIT
      step == 0 || all_reach(arrivals, awaited);
#endif
      stage(0, push);
#ifdef ARRIVES_EARLY
      d_step { arrive() }
#endif
      stage(process_lag, process);
#ifndef ARRIVES_EARLY
      d_step { arrive() }
#endif
      stage(pull_lag, pull)
    }
    assert(rounds_done == 3 * ROUNDS * (call + 1))
  }
}

init {
  byte call, me;
  atomic {
    for (call : 0 .. CALLS - 1) {
      if
      :: pushes = true; pulls = true
      :: pushes = true
      :: pulls = true
      fi
    }
    for (me : 0 .. RANKS - 1) { run rank(me) }
  }
}
