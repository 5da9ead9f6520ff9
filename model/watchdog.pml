/* The watchdog's protocol, for Spin. model/check.sh runs it.
 *
 * It has one boot of one node: its device, its agent, two witnesses and its NodeWatchdog. Time passes in
 * whole ticks. A message may be late or lost. The agent may stall, be stopped or be killed between any two
 * steps, and a witness may forget all that it knew.
 *
 * HALT says what else may happen to the machine, and so which rules are checked. FLAW takes one rule out. */

#define NEVER  0 /* Nothing: there is never proof while the machine runs. */
#define SLEEPS 1 /* The device stands still and the clock goes on: a machine that is proven off is not fed. */
#define PAUSES 2 /* Both stand still: one that is proven off keeps its device, and obeys the order for good. */

#define NONE                        0
#define BOUND_OF_TWO_TIMEOUTS       1
#define ONE_QUIET_WITNESS           2
#define WRITES_IGNORED              3
#define PERMIT_FROM_ITS_ARRIVAL     4
#define DOUBTFUL_TERMS_IGNORED      5
#define DISARM_ON_REFUSAL           6
#define OPEN_WITHOUT_PERMIT         7
#define TERMS_SAVED_AFTER_THE_WRITE 8
#define SLOW_UNDER_AN_EARLIER_PERMIT 9
#define SUCCESSOR_ASKS_AS_USUAL     10
#define FORGETFUL_WITNESS_TRUSTED   11
#define CLOCK_STOPS_IN_SLEEP        12
#define FED_AFTER_RUNNING_OUT       13
#define ORDER_WITHOUT_VERSION       14
#define ORDER_NOT_SAVED             15

#define PERMIT_LASTS 1
#define USUAL 1 /* The device's timeout. */
#define SLOW  2 /* Its timeout while the agent is being stopped, which is at least twice that. */
#define BOUND(timeout) (PERMIT_LASTS + (FLAW == BOUND_OF_TWO_TIMEOUTS -> 2 : 3) * (timeout))

/* Lists of witnesses. A permit needs either of BOTH, and proof needs both. */
#define BOTH  1
#define FIRST 2
#define VOUCHED (terms && (!(terms & BOTH) || answers) && (!(terms & FIRST) || (answers & 1)))
#define BOTH_QUIET (FLAW == ONE_QUIET_WITNESS -> (!waits[0] || !waits[1]) : (!waits[0] && !waits[1]))
#define QUIET (stored_list && (!status_waits || FLAW == WRITES_IGNORED) && \
               (stored_list == BOTH -> BOTH_QUIET : !waits[0]))

/* An agent that does not hold the device cannot know that its timeout is the usual one. */
#define ASKS_FOR (stopping || !holds && FLAW != SUCCESSOR_ASKS_AS_USUAL -> SLOW : USUAL)
#define ACTS (runs && !halted && !will_feed)
#define COUNT_DOWN(x) x = (x > 0 -> x - 1 : 0)

/* The machine. `timer` is 0 while the device is stopped. */
bool reset, ticking = 1, halted, has_halted;
byte timer = USUAL, device_timeout = USUAL;

/* The agent's process. `terms` has each list that the stored status may name. */
bool runs = 1, holds = 1, stopping, resetting, may_slow;
byte permit = PERMIT_LASTS, terms = BOTH, fed_for = USUAL, will_feed;
byte asked_for, ask_left, answers;

/* What the agent keeps on the node. */
byte saved_terms = BOTH;
bool saved_resetting;

/* The agent's latest write. A list of 0 withdraws. */
bool writing, landed, awaited, sent_stopping;
byte sent_list, sent_timeout, write_left;

/* The API server, the witnesses and the operator. Each `waits` is the time until it has been quiet enough. */
byte stored_list = BOTH, status_waits = BOUND(USUAL), waits[2] = BOUND(USUAL);
bool heard_quiet, ordered, has_heard_order;

inline grant(left, is_for_slow) {
  permit = (FLAW == PERMIT_FROM_ITS_ARRIVAL -> PERMIT_LASTS : (left > permit -> left : permit));
  may_slow = may_slow || is_for_slow
}

inline vouch(witness) {
  waits[witness] = BOUND(asked_for);
  answers = answers | (1 << witness)
}

inline end_write() {
  writing = 0; landed = 0; awaited = 0; sent_stopping = 0; sent_list = 0; sent_timeout = 0; write_left = 0
}

inline end_round() {
  asked_for = 0; ask_left = 0; answers = 0
}

/* A write carries a resourceVersion, so a later one ends the chances of an earlier one. */
inline send(list) {
  writing = 1; landed = 0; awaited = 1; write_left = PERMIT_LASTS;
  sent_list = list; sent_stopping = stopping; sent_timeout = (stopping -> SLOW : USUAL);
  terms = (FLAW == DOUBTFUL_TERMS_IGNORED -> terms : terms | list);
  saved_terms = (FLAW == TERMS_SAVED_AFTER_THE_WRITE -> saved_terms : terms)
}

inline disarm() {
  ticking = 0; timer = 0; holds = 0; fed_for = 0; terms = 0; saved_terms = 0
}

active proctype site() {
  do
  :: reset -> break

  /* The rules. */
  :: d_step { !reset && QUIET && !has_halted -> assert(false) }
  :: d_step { !reset && ordered && !ticking -> assert(false) }

  /* Time. */
  :: d_step { ticking && timer == 0 && !halted -> reset = 1 }
  :: d_step { halted || !ticking || timer > 0 ->
       timer = (halted || timer == 0 -> timer : timer - 1);
       COUNT_DOWN(status_waits); COUNT_DOWN(waits[0]); COUNT_DOWN(waits[1]);
       if
       :: !halted || HALT == SLEEPS && FLAW != CLOCK_STOPS_IN_SLEEP ->
            COUNT_DOWN(permit); COUNT_DOWN(ask_left); COUNT_DOWN(write_left); COUNT_DOWN(fed_for)
       :: else
       fi }
  :: d_step { HALT != NEVER && !has_halted && holds && !will_feed && !stopping -> halted = 1; has_halted = 1 }
  :: d_step { halted -> halted = 0;
       /* The agent's first step after it wakes. It may give the device its shortest timeout. */
       if
       :: !permit && !fed_for && FLAW != FED_AFTER_RUNNING_OUT ->
            resetting = 1; saved_resetting = 1; timer = USUAL
       :: else
       fi;
       assert(HALT != SLEEPS || !heard_quiet && !ordered || resetting) }

  /* Permits from the witnesses. */
  :: d_step { ACTS && !resetting -> asked_for = ASKS_FOR; ask_left = PERMIT_LASTS; answers = 0 }
  :: d_step { asked_for -> vouch(0) }
  :: d_step { asked_for -> vouch(1) }
  :: d_step { ACTS && asked_for && VOUCHED -> grant(ask_left, stopping && asked_for == SLOW); end_round() }
  :: d_step { waits[0] = BOUND((FLAW == FORGETFUL_WITNESS_TRUSTED -> USUAL : SLOW)) }

  /* Permits from the API server. The order changes the resourceVersion, so no write lands after it. */
  :: d_step { ACTS && !resetting && holds -> send(BOTH) }
  :: d_step { ACTS && !resetting && holds -> send(FIRST) }
  :: d_step { ACTS && !resetting -> send(0) }
  :: d_step { writing && !landed && !ordered ->
       landed = 1; stored_list = sent_list; status_waits = (sent_list -> BOUND(sent_timeout) : 0);
       heard_quiet = heard_quiet && FLAW == ORDER_WITHOUT_VERSION }
  :: d_step { ACTS && landed && awaited && sent_list ->
       terms = sent_list; saved_terms = terms; grant(write_left, sent_stopping); end_write() }
  :: d_step { ACTS && awaited && !sent_list && (landed || FLAW == DISARM_ON_REFUSAL) && !resetting ->
       disarm(); grant(write_left, false); end_write() }

  /* The device. The agent checks its permit, and may then stall. Opening the device feeds it under the
   * timeout that it had, and so does closing it. */
  :: d_step { ACTS && !resetting && (permit || !holds && FLAW == OPEN_WITHOUT_PERMIT) &&
              (holds || ticking || !writing) ->
       assert(!has_heard_order);
       will_feed = (holds && (may_slow || stopping && FLAW == SLOW_UNDER_AN_EARLIER_PERMIT) -> SLOW : USUAL) }
  :: d_step { will_feed && !holds -> timer = device_timeout; ticking = 1; holds = 1 }
  :: d_step { will_feed && holds ->
       device_timeout = will_feed; timer = will_feed; fed_for = (HALT == NEVER -> 0 : will_feed); will_feed = 0 }

  /* The agent's life. The runs that halt the machine leave out stopping, to stay small. */
  :: d_step { ACTS && holds && !stopping && HALT == NEVER -> stopping = 1; end_round() }
  :: d_step { runs && !halted ->
       timer = (holds -> device_timeout : timer);
       runs = 0; holds = 0; stopping = 0; resetting = 0; may_slow = 0; permit = 0; terms = 0; fed_for = 0;
       will_feed = 0; awaited = 0; sent_stopping = 0; write_left = 0; end_round() }
  :: d_step { !runs -> runs = 1; terms = saved_terms; resetting = saved_resetting }

  /* The operator. Its order carries the resourceVersion that it saw at the end of the quiet. */
  :: d_step { QUIET && !ordered -> heard_quiet = 1 }
  :: d_step { heard_quiet -> heard_quiet = 0; ordered = 1 }
  :: d_step { ACTS && ordered ->
       has_heard_order = 1; resetting = 1; saved_resetting = saved_resetting || FLAW != ORDER_NOT_SAVED }
  od
}
