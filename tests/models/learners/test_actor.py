"""On a GPU, an actor that has to play step by step plays for many updates at once."""

import copy

import torch
from learning import TWO, setup_for

from vecgame.models import SelfPlay
from vecgame.models.rl import actor


def test_its_plays_grow_with_the_run_and_a_resume_repeats_them(monkeypatch):
    monkeypatch.setattr(actor, "sync_is_slow", lambda device: True)
    monkeypatch.setattr(actor, "_STEPWISE_GAMES", 4 * 512)
    learner, resumed = (SelfPlay(setup_for(TWO, backend="torch"), batch=512) for _ in range(2))
    sampler, played = learner._actor._sampler, []
    sample = sampler.sample
    sampler.sample = lambda games: played.append(games) or sample(games)
    for update in range(45):
        if update == 35:  # in the middle of a play
            resumed.games, resumed.updates = learner.games, learner.updates
            resumed.load_state_dict(copy.deepcopy(learner.state_dict()))
        for each in [learner, resumed][: 1 + (update >= 35)]:
            each.next_update()
    assert [len(games) // 512 for games in played] == [1] * 16 + [2] * 4 + [3] * 3 + [4] * 3
    assert torch.equal(torch.cat(played), torch.arange(45 * 512))
    torch.testing.assert_close(resumed.state_dict(), learner.state_dict(), rtol=0, atol=0)
