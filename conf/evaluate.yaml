defaults:
  - common
  - _self_
  - game: null # a run folder brings its game; a chart, `basic` or `hand` means blackjack
  - responder: null # task=exploit: lookup if the game lists its observations, or else gradient
  - override hydra/job_logging: none

task: match # match, exact, exploit, strategy, hand, crossplay, histories, sweep or play

# A run folder, RUN:GENERATION, a chart CSV, or a name: random, threshold:17, basic, optimal, rollout,
# draw_count, call, tight or genome:BITS. null is the solver's policy. crossplay takes a list.
policy: null
opponents: null # one policy, or a list with one for each other seat; null is `policy` itself
temperature: null # null plays a run as it was saved; 0 is greedy; above 0 samples a softmax

hand: null # task=hand: such as [8,8] or [A,7]
upcard: null # task=hand: 2 to 10, or A; both cards, as a list, if the dealer shows a total
path: null # task=sweep: a multirun folder
hints: false # task=play: show the values before every decision, not only after `?`
figures: png # pdf or svg writes each figure in that format too
