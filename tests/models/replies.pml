/* The host's staged two-shot, in which an owner writes its result over the input that it has read
 * in a peer's outbox. Between two steps a rank collects the replies in the outbox that is next,
 * folds from its peers' last outboxes, and fills the next one.
 *
 * Every fold finds inputs of its own step, every collect finds their results, and all ranks finish.
 *
 * COLLECTS_LATE  fills the next outbox before it has collected from it.
 */

#define EPOCHS 4
#define STEPS 6
#include "counters.pml"

byte flags[2 * RANKS];
byte cells[2 * RANKS * RANKS];

#define flag(sender, step) flags[2 * (sender) + (step) % 2]
#define cell(sender, step, owner) cells[(2 * (sender) + (step) % 2) * RANKS + (owner)]
#define input(step) (2 * (step))
#define result(step) (2 * (step) + 1)
#define peer ((_pid + distance) % RANKS)

inline stage(for_step) {
  for (distance : 1 .. RANKS - 1) {
    cell(_pid, for_step, peer) = input(for_step)
  }
}

active [RANKS] proctype rank() {
  byte step, distance;
  stage(1);
  for (step : 1 .. STEPS) {
    flag(_pid, step) = wrapped(step);
    for (distance : 1 .. RANKS - 1) {
      flag(peer, step) == wrapped(step)
    }
#ifdef COLLECTS_LATE
    stage(step + 1);
#endif
    for (distance : 1 .. RANKS - 1) {
      assert(step == 1 || cell(_pid, step - 1, peer) == result(step - 1))
    }
    for (distance : 1 .. RANKS - 1) {
      assert(cell(peer, step, _pid) == input(step));
      cell(peer, step, _pid) = result(step)
    }
    stage(step + 1)
  }
}
