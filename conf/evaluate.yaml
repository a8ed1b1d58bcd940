defaults:
  - common
  - _self_
  - game: null # a run folder brings its game; a chart, `basic` or `hand` means blackjack
  - responder: null # task=exploit: lookup, gradient or slow_gradient; null tries those that suit
  - sweeper: null
  - override hydra/job_logging: none

# match, exact, exploit, strategy, hand, export, crossplay, histories, sweep or play; and for blackjack
# count, indices or removal
task: match

# A run folder, RUN:GENERATION, RUN:best, RUN:member_N, a chart file, or a name: random, threshold:17,
# basic, optimal, optimal_infinite, rollout, draw_count, call, raise, tight or genome:BITS. null is
# the solver's policy. crossplay takes a list, or RUN:members.
policy: null
opponents: null # one policy, or a list with one for each other seat; null is `policy` itself
temperature: null # null plays a run as it was saved; 0 is greedy; above 0 samples a softmax

hands: null # task=hand in twenty-one: every seat's cards, such as [[10,6],[9,9],[5,4],[A,7]]
seat: null # and the seat to act; null is 0
hand: null # task=hand in blackjack: such as [8,8] or [A,7]
upcard: null # and the dealer's card: 2 to 10, or A; both cards, as a list, if the dealer shows a total
shoe: null # blackjack: the cards that are left before the deal, as ten counts from aces to tens
removed: null # or the cards that are gone, such as [5,5,A]
path: null # task=sweep: a multirun folder
objective: null # and the curve that ranks its runs, such as error/win; null is their own
hints: false # task=play: show the values before every decision, not only after `?`
figures: png # pdf or svg writes each figure in that format too

counter: # for task=count, indices and play
  system: hilo # ko, hiopt1, hiopt2, omega2, zen, halves, or ten tags for A, 2 to 9 and ten
  indices: none # i18, i18_fab4 or a file
  deck_estimate: half # exact, quarter, half or full
  rounding: floor # floor, truncate or nearest
  spread: 12 # without a ramp, the best one from 1 to this is found
  ramp: null # bets at a count of 0 or less, 1, 2 and so on, such as [1,2,4,8,12]
  ramp_from: 0 # the count of the ramp's first bet
  wong: null # the count below which to sit out
  bankroll: 1000 # in smallest bets
  start: null # an unbalanced system's first running count; null is the usual one
  other_players: 0 # up to 6, who play basic strategy
  money: null # the bankroll in the ramp's own units, such as dollars, in the place of `bankroll`
  rounds_per_hour: 100
  hours: 40 # of a trip
  risk: 0.05 # the risk of ruin that money_for_risk is for
