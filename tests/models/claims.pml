/* How the blocks of one rank's kernels draw their epochs and claim their work, under dependent
 * launch. A kernel's blocks start once each block of the kernel ahead has released it or ended, and
 * draw at once. They claim and work only when that kernel has ended. A leader may shut out the late blocks at
 * any time, even after its release, and then runs the work that nobody has claimed.
 *
 * Every block draws its own kernel's epoch, and all work is done exactly once.
 *
 * TRUSTS_CLAIMS  does not wait for the claims of blocks that have drawn.
 * NEVER_REOPENS  leaves the next kernel shut out.
 * SHUTS_BLINDLY  sets the bit although all its blocks have drawn.
 * CLAIMS_EARLY   claims before the kernel ahead has ended.
 */

#define KERNELS 3
#define BLOCKS 3
#define SHUT 1
#define BLOCK_WEIGHT 2
#define CALL_WEIGHT 8

#define kernel (_pid / BLOCKS)
#define own (_pid % BLOCKS)
#define weight (own == 0 -> CALL_WEIGHT - BLOCK_WEIGHT * (BLOCKS - 1) : BLOCK_WEIGHT)
#define epoch (kernel + 1)
#define all_drawn (epoch * CALL_WEIGHT)
#define RUNNING (4 * epoch)
#define DONE (4 * epoch + 2)

#ifdef CLAIMS_EARLY
#define may_claim true
#else
#define may_claim may_work
#endif

#define is_unclaimed(block) (claims[block] < RUNNING)

#ifdef TRUSTS_CLAIMS
#define claims_are_in true
#else
#define claims_are_in (is_unclaimed(1) + is_unclaimed(2) <= late)
#endif

#ifdef NEVER_REOPENS
#define is_last_late false
#else
#define is_last_late (drawn == all_drawn + SHUT)
#endif

#ifdef SHUTS_BLINDLY
#define misses_blocks true
#else
#define misses_blocks (started < all_drawn)
#endif

byte started;
byte claims[BLOCKS];

/* What CUDA knows, by the number of the kernel that waits for it. */
byte released[KERNELS + 1];
byte ended[KERNELS + 1];
#define may_start (kernel == 0 || released[kernel] == BLOCKS)
#define may_work (kernel == 0 || ended[kernel] == BLOCKS)

byte worked[KERNELS]; /* A bit for each logical block. */

inline work(block) {
  assert((worked[kernel] & 1 << block) == 0);
  worked[kernel] = worked[kernel] | 1 << block
}

inline take(block) {
  if
  :: d_step { is_unclaimed(block) -> work(block) }
  :: else
  fi
}

inline shut() {
  d_step {
    claims[0] = (started < all_drawn && !(started & SHUT) -> started : claims[0]);
    started = started | (misses_blocks -> SHUT : 0)
  }
}

/* A recall has already shut, and the late blocks may have reopened since. */
inline take_over() {
  if
  :: shut()
  :: skip
  fi;
  shut();
  late = (all_drawn - claims[0] < CALL_WEIGHT -> (all_drawn - claims[0]) / BLOCK_WEIGHT : 0);
  claims_are_in;
  take(1);
  take(2)
}

active [KERNELS * BLOCKS] proctype thread_block() {
  byte drawn, late;
  d_step {
    may_start ->
    started = started + weight;
    drawn = started;
    assert((drawn - BLOCK_WEIGHT) / CALL_WEIGHT + 1 == epoch)
  };
  if
  :: drawn & SHUT ->
     d_step { may_work -> started = (is_last_late -> started & ~SHUT : started) };
     released[epoch]++
  :: !(drawn & SHUT) && own == 0 ->
     d_step { may_work -> work(0); released[epoch]++ };
     if
     :: started >= all_drawn
     :: take_over()
     fi
  :: !(drawn & SHUT) && own != 0 ->
     d_step { may_claim -> claims[own] = RUNNING };
     d_step { may_work -> work(own); released[epoch]++ };
     claims[own] = DONE
  fi;
  d_step {
    ended[epoch]++;
    assert(ended[epoch] < BLOCKS || worked[kernel] == (1 << BLOCKS) - 1);
    drawn = 0;
    late = 0
  }
}
