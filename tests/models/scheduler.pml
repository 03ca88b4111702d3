/* The GPU's block scheduler, for collectives. Each rank runs two kernels in turn, whose blocks take
 * SM slots in index order. A rank has one or two slots, or both ranks share two. Logical block `b`
 * sends to block `b` of the peer and waits for it. Block 0 leads: it sends the header, may recall
 * the other blocks while the peer's header is missing, and takes over what is left of their work.
 *
 * The first call is a bulk kernel: a block waits for the header, and only there can be recalled.
 * The second is a packet kernel: a block sends at once, and can be recalled before it receives.
 * It then finishes, once all of its own rank's blocks have received, and can be recalled there too.
 * A leader that takes over puts that off until it has run all its blocks.
 *
 * Each logical block sends once and receives once in each call, it finishes, and all kernels end.
 *
 * Here a block draws and claims in one step. claims.pml has those steps apart.
 *
 * NO_TAKE_OVER   leaves the blocks that have not started to themselves.
 * NO_RECALL      keeps the slots that the peer needs.
 * SKIPS_RUNNING  does not wait for a running block after a recall.
 * RESTARTS       runs a block that was handed back from its beginning.
 * NEVER_PUTS_OFF lets a leader that takes over wait for its own grid.
 * NO_CATCH_UP    forgets what it put off.
 */

#define RANKS 2
#define BLOCKS 3
#define CALLS 2

#define rank (_pid / BLOCKS)
#define own (_pid % BLOCKS)
#define peer (1 - rank)
#define at(owner, block) ((owner) * BLOCKS + (block))

/* What CUDA knows. The counts are of blocks, and a rank's epoch is the number of its kernel. */
bool shares_gpu;
byte slots[RANKS];
byte dispatched[RANKS];
byte ended[RANKS];
#define free_slots slots[(shares_gpu -> 0 : rank)]
#define epoch (ended[rank] / BLOCKS + 1)
#define in_packets (epoch == 2)

/* The scheduler's state, which one kernel leaves to the next. */
byte started[RANKS];
byte recalled[RANKS];
byte shut[RANKS];
byte claims[RANKS * BLOCKS];
#define RUNNING (4 * epoch)
#define INTERRUPTED (4 * epoch + 1)
#define DONE (4 * epoch + 2)
#define is_recalled (recalled[rank] == epoch)

/* How many times each logical block has done each half of its work. The peer polls `sent`. */
byte announced[RANKS];
byte sent[RANKS * BLOCKS];
byte received[RANKS * BLOCKS];
byte finished[RANKS]; /* A bit for each logical block, in the packet kernel. */
#define ALL_BLOCKS ((1 << BLOCKS) - 1)
#define has_received(block) (received[at(rank, block)] == epoch)
#define grid_has_received (has_received(0) && has_received(1) && has_received(2))
#define has_header (announced[peer] >= epoch)
#define has_data (sent[at(peer, block)] >= epoch)

#ifdef NO_TAKE_OVER
#define misses_blocks false
#else
#define misses_blocks (started[rank] != epoch * BLOCKS)
#endif

#ifdef NO_RECALL
#define may_recall false
#else
#define may_recall (!has_header)
#endif

#ifdef SKIPS_RUNNING
#define waits_for_running false
#else
#define waits_for_running is_recalled
#endif

#ifdef RESTARTS
#define has_sent false
#else
#define has_sent (in_packets && claim == INTERRUPTED)
#endif

#ifdef NEVER_PUTS_OFF
#define puts_off false
#else
#define puts_off takes_over
#endif

#ifdef NO_CATCH_UP
#define catches_up_on 0
#else
#define catches_up_on put_off
#endif

inline count_if(condition, times) {
  if
  :: condition -> times++; assert(times == epoch)
  :: else
  fi
}

inline send_if(condition) { count_if(condition, sent[at(rank, block)]) }
inline receive() { count_if(!resumes || !has_received(block), received[at(rank, block)]) }
inline finish(blocks) { finished[rank] = finished[rank] | (blocks) }

inline finish_or_put_off() {
  if
  :: !in_packets
  :: d_step { in_packets && puts_off -> put_off = put_off | 1 << block }
  :: d_step { in_packets && !puts_off && grid_has_received -> finish(1 << block) }
  fi
}

/* The ranks are alike, so only rank 0 ever has more. */
inline choose_slots() {
  if
  :: slots[0] = 2; shares_gpu = true
  :: slots[0] = 1; slots[1] = 1
  :: slots[0] = 2; slots[1] = 1
  :: slots[0] = 2; slots[1] = 2
  fi
}

/* The last block of a kernel finds all the work done. */
inline end_block() {
  if
  :: ended[rank] % BLOCKS == BLOCKS - 1 ->
     for (block : 0 .. BLOCKS - 1) {
       assert(sent[at(rank, block)] == epoch && received[at(rank, block)] == epoch)
     };
     assert(!in_packets || finished[rank] == ALL_BLOCKS)
  :: else
  fi;
  ended[rank]++;
  free_slots++;
  block = own;
  claim = 0;
  put_off = 0;
  stays_out = false;
  takes_over = false
}

#define can_take(block) (claims[at(rank, block)] != RUNNING || !waits_for_running)
inline take() {
  shut[rank] = epoch;
  claim = claims[at(rank, block)];
  has_work = claim != RUNNING && claim != DONE
}

inline lead() {
  d_step { started[rank]++; announced[rank] = epoch; send_if(in_packets) };
  if
  :: d_step { may_recall -> recalled[rank] = epoch; shut[rank] = epoch };
     d_step { has_header -> takes_over = true; send_if(!in_packets) }
  :: d_step { has_header -> takes_over = misses_blocks; send_if(!in_packets) }
  fi;
  d_step { has_data -> receive() };
  finish_or_put_off();
  do
  :: d_step {
       takes_over && block + 1 < BLOCKS && can_take(block + 1) ->
       block++;
       take();
       send_if(has_work && !has_sent);
       resumes = has_work && has_sent; /* Its cursors say whether it has received. */
       claim = 0
     };
     if
     :: d_step { has_work && has_data -> receive(); has_work = false; resumes = false };
        finish_or_put_off()
     :: !has_work
     fi
  :: d_step {
       (!takes_over || block + 1 == BLOCKS) && (put_off == 0 || grid_has_received) ->
       finish(catches_up_on);
       end_block()
     };
     break
  od
}

/* A recall can end a wait even as what it waits for arrives. */
inline follow() {
  d_step {
    started[rank]++;
    stays_out = shut[rank] == epoch;
    claims[_pid] = (stays_out -> claims[_pid] : RUNNING)
  };
  if
  :: d_step { stays_out -> end_block() }
  :: d_step { !stays_out && !in_packets && is_recalled -> claims[_pid] = INTERRUPTED; end_block() }
  :: d_step { !stays_out && (in_packets || has_header) -> send_if(true) };
     if
     :: d_step { !in_packets && has_data -> receive(); claims[_pid] = DONE; end_block() }
     :: d_step { in_packets && has_data -> receive() };
        if
        :: d_step { grid_has_received -> finish(1 << block); claims[_pid] = DONE; end_block() }
        :: d_step { is_recalled -> claims[_pid] = INTERRUPTED; end_block() }
        fi
     :: d_step { in_packets && is_recalled -> claims[_pid] = INTERRUPTED; end_block() }
     fi
  fi
}

active [RANKS * BLOCKS] proctype thread_block() {
  byte block = own, claim, put_off;
  bool resumes, stays_out, takes_over, has_work;
  if
  :: atomic { _pid == 0 -> choose_slots() }
  :: else
  fi;
  do
  :: d_step {
       dispatched[rank] == (epoch - 1) * BLOCKS + own && epoch <= CALLS && free_slots > 0 ->
       dispatched[rank]++;
       free_slots--
     };
     if
     :: own == 0 -> lead()
     :: else -> follow()
     fi
  :: epoch > CALLS -> break
  od
}
