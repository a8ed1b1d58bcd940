"""Card counting: what a count, its index plays and a bet ramp earn.

A `Counter` holds the settings. Its `tally` turns the unseen cards into a count, and its player in
`players` chooses by that count. `simulation` plays whole shoes at a flat bet, and `pricing` turns
the results by count into those of any ramp. `deriving` finds index plays, and `removal` the exact
effect of each card.
"""
