_target_: vecgame.models.Evolution
optimizer: mutation # of stage 3: mutation, crossover, ecga or boa
population: 300 # genomes that are bred, and kept as each generation
hands: 5000 # that one fitness is measured on; fewer if `games` is too small for that
earlier: 0.5 # the share of tables that seat an older generation instead of the newest
