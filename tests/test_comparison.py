"""The comparison of learners is fair, and its page says where ours lose."""

import pytest

from benchmarks import learners, learners_page
from vecgame import Leduc
from vecgame.runs.curves import Point


def test_every_learner_gets_as_many_trials():
    assert {len(learners.settings_of(name)) for name in learners.GRIDS} == {8}


@pytest.mark.slow
@pytest.mark.parametrize("name", learners.GRIDS)
def test_a_trial_takes_its_settings_and_is_graded(name):
    trial = learners.Trial("leduc", name, learners.settings_of(name)[0], 0, 1e-6, (0.5, 1))
    first, last = learners.run(trial)
    assert 0 < first.games == last.games and 0 < last.value <= 2 * Leduc().reward_range[1]


def test_the_best_settings_are_run_on_other_seeds_and_losses_are_named(tmp_path):
    seeds = []

    def run_all(trials):
        def final(trial):
            place = learners.settings_of(trial.learner).index(trial.settings)
            return abs(place - 3) + (0.01 if trial.learner == "cfr" else 0.5) + trial.seed / 1000

        seeds.append({trial.seed for trial in trials})
        return [[Point(1000, trial.seconds, final(trial))] for trial in trials]

    outcomes = learners.compare(run_all, "blackjack", 5, 3)
    assert seeds == [{100}, {0, 1, 2}] and "league" not in outcomes
    assert outcomes["ppo"].settings == learners.settings_of("ppo")[3]
    (tmp_path / "images").mkdir()
    start, end = "# Title\n\n## At equal time\n\n", "|\n\n## Next\n\nKept.\n"
    (tmp_path / "comparison.md").write_text(f"{start}### Stale\n\n{end}")
    page = learners_page.write_page({"blackjack": outcomes}, learners.GRIDS, tmp_path, "png")
    assert "| `cfr` | 0.011 ± 0.0025 |" in page.read_text()
    assert "Our `selfplay` ends behind `cfr`." in page.read_text()
    assert page.read_text().startswith(start) and page.read_text().endswith(end)
    assert "Stale" not in page.read_text()
    assert (tmp_path / "images" / "learners.png").stat().st_size
