/* The gate's protocol, for Spin. model/check.sh runs it.
 *
 * It has one boot of one node: its kernel, its agent, two witnesses and its NodeWatchdog. Time passes in whole
 * ticks. A message may be late or lost, and the agent may stall or be killed between any two steps.
 *
 * The rule is that the gate of a node that has been cleared is closed. FLAW takes one of the rule's supports out. */

#define NONE                     0
#define BOUND_TOO_SHORT          1
#define ONE_QUIET_WITNESS        2
#define PERMIT_FROM_ITS_ARRIVAL  3
#define DEADLINE_FROM_THE_CALL   4
#define WITNESSES_OPEN_IT        5
#define SUCCESSOR_OPENS_IT       6
#define ORDER_WITHOUT_VERSION    7
#define CLEARED_BEFORE_THE_ORDER 8
#define ORDER_IGNORED            9
#define REMOVED_ON_REFUSAL       10
/* These two are false claims. Spin must refute them, or the model keeps its rule by doing nothing. */
#define NO_NODE_IS_CLEARED       11
#define NO_GATE_OPENS_AGAIN      12

#define PERMIT_LASTS 3
#define BOUND (PERMIT_LASTS - (FLAW == BOUND_TOO_SHORT))

/* A permit needs either witness, and proof needs both. */
#define BOTH_QUIET (FLAW == ONE_QUIET_WITNESS -> (!waits[0] || !waits[1]) : (!waits[0] && !waits[1]))
#define IS_CLOSED (stops_traffic && !closes_in)
#define ACTS (runs && !will_set)
#define COUNT_DOWN(x) x = (x > 0 -> x - 1 : 0)

/* The kernel. */
bool stops_traffic = 1;
byte closes_in = PERMIT_LASTS;

/* The agent's process. Each `left` is what remains of a permit that counts from its request. */
bool runs = 1, will_set, asks, vouched;
byte set_left, ask_left;

/* The agent's latest write. */
bool writing, landed, awaited, sent_armed;
byte write_left;

/* The API server, the witnesses and the operator. Each `waits` is the time until it has been quiet enough. */
bool stored_armed = 1, order_is_sent, written_since, ordered, cleared;
byte status_waits = BOUND, waits[2] = BOUND;

inline take_permit(left) {
  will_set = 1;
  set_left = (FLAW == PERMIT_FROM_ITS_ARRIVAL -> PERMIT_LASTS : left)
}

inline end_round() {
  asks = 0; vouched = 0; ask_left = 0
}

inline end_write() {
  writing = 0; landed = 0; awaited = 0; sent_armed = 0; write_left = 0
}

/* A write carries a resourceVersion, so a later one ends the chances of an earlier one. */
inline write_status(says_armed) {
  writing = 1; landed = 0; awaited = 1; sent_armed = says_armed; write_left = PERMIT_LASTS
}

active proctype site() {
  do
  /* The rule. */
  :: d_step { cleared -> assert(IS_CLOSED && FLAW != NO_NODE_IS_CLEARED) }

  /* Time. */
  :: d_step {
       COUNT_DOWN(closes_in); COUNT_DOWN(ask_left); COUNT_DOWN(write_left);
       COUNT_DOWN(status_waits); COUNT_DOWN(waits[0]); COUNT_DOWN(waits[1]);
       if
       :: FLAW != DEADLINE_FROM_THE_CALL -> COUNT_DOWN(set_left)
       :: else
       fi }

  /* Permits from the witnesses, who know of no order. */
  :: d_step { ACTS -> asks = 1; vouched = 0; ask_left = PERMIT_LASTS }
  :: d_step { asks -> waits[0] = BOUND; vouched = 1 }
  :: d_step { asks -> waits[1] = BOUND; vouched = 1 }
  :: d_step { ACTS && vouched && (closes_in || FLAW == WITNESSES_OPEN_IT) -> take_permit(ask_left); end_round() }

  /* Permits from the API server. The agent sees an order in the object that it would write. */
  :: d_step { ACTS && stops_traffic -> write_status(1) }
  :: d_step { ACTS -> write_status(0) }
  :: d_step { writing && !landed && (!ordered || FLAW == ORDER_IGNORED) ->
       landed = 1; stored_armed = sent_armed; status_waits = BOUND; written_since = order_is_sent }
  :: d_step { ACTS && awaited && landed && sent_armed -> take_permit(write_left); end_write() }

  /* The kernel. The agent has checked its permit, and may have stalled since. */
  :: d_step { will_set ->
       assert(FLAW != NO_GATE_OPENS_AGAIN || !IS_CLOSED || !set_left);
       closes_in = (set_left > closes_in -> set_left : closes_in); will_set = 0; set_left = 0 }
  :: d_step { ACTS && awaited && !sent_armed && (landed || FLAW == REMOVED_ON_REFUSAL) ->
       stops_traffic = 0; end_write() }
  :: d_step { ACTS && !stops_traffic && closes_in && !writing -> stops_traffic = 1 }

  /* The agent's life. Its write may land after it has gone. */
  :: d_step { runs -> runs = 0; will_set = 0; set_left = 0; awaited = 0; write_left = 0; end_round() }
  :: d_step { !runs -> runs = 1; closes_in = (FLAW == SUCCESSOR_OPENS_IT -> PERMIT_LASTS : closes_in) }

  /* The operator. Its order carries the resourceVersion that it saw at the end of the quiet. */
  :: d_step { stored_armed && !status_waits && BOTH_QUIET && !order_is_sent -> order_is_sent = 1 }
  :: d_step { order_is_sent ->
       ordered = ordered || !written_since || FLAW == ORDER_WITHOUT_VERSION; order_is_sent = 0; written_since = 0 }
  :: d_step { ordered || order_is_sent && FLAW == CLEARED_BEFORE_THE_ORDER -> cleared = 1 }
  od
}
