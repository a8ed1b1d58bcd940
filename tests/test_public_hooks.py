"""The hooks that the manual offers to outside code. Lines may be added, but never changed."""

import pkgutil

import pytest

from tests.test_public import breaks

SIGNATURES = {
    "vecgame:Game.make_solver": "self",
    "vecgame:Game.make_narrator": "self",
    "vecgame:Game.make_policies": "self",
    "vecgame:Game.situation": "self, *args, **situation",
    "vecgame:State.field": "self, name",
    "vecgame:View.field": "self, name",
    "vecgame:View.known_words": "self",
    "vecgame:View.seat_lot": "self, choices",
    "vecgame:Policy.require_fit": "self, game",
    "vecgame:Policy.kernel_program": "self, game, device",
    "vecgame:Run": "folder, device='cpu', *, trust=False",
    "vecgame:load_policy": "name, game, device='cpu', *, trust=False",
    "vecgame.models:SelfPlay.loss": "self, batch, values, win_logit",
    "vecgame.models:League.loss": "self, batch, values, win_logit",
    "vecgame.models:PPO.loss": "self, batch, log_p, value, log_magnet",
    "vecgame.models:Mirror.loss": "self, batch, log_p, log_magnet",
    "vecgame.models:DQN.loss": "self, batch, values, win_logit",
    "vecgame.models:Learner.memory_needed": "self",
    "vecgame.adapters:GymnasiumEnv": "game=..., *, flat=False",
    "vecgame.adapters:GymnasiumVectorEnv": "game=..., *, render_mode=None, max_episode_steps=None",
    "vecgame.adapters:TorchRLEnv.__init__": "self, game, *, seat_done=False",
    "vecgame:Holdem": "players=6, stack=1000, shows_betting=False",
    "vecgame:Chart.check": "self, game",
    "vecgame:Run.export_onnx": "self, path",
    "vecgame.policy:Program": "decider, parameters",
    "vecgame.policy:simple_program": "game, choose, settings=()",
    "vecgame.policy:tabulate": "policy, game",
    "vecgame.solver:Metric": "name, lower_is_better=True, floor=0",
    "vecgame.solver:Solver.grade": "self, policy",
    "vecgame.solver:Solver.policies": "self",
    "vecgame.solver:Solver.remarks": "self, grade",
    "vecgame.solver:Solver.action_values": "self, view",
    "vecgame.solver:Solver.lineup_values": "self, lineup",
    "vecgame.solver:Solver.best_response": "self, policy",
    "vecgame.adapters:GymnasiumEnv.__init__": "self, game=..., *, opponents=None, seat=None",
    "vecgame.adapters:GymnasiumVectorEnv.__init__": "self, game=..., *, opponents=None, seat=None",
    "vecgame.solver:Solver.sketch": "self, policy, title",
    "vecgame.solver:Solver.thumbnail": "self, policy, title",
    "vecgame.solver:Solver.export": "self, policy, folder",
    "vecgame.solver:Solver.win_chances": "self, view",
    "vecgame.solver:Solver.for_curves": "self",
    "vecgame:Policy.win_chances": "self, view",
    "vecgame.models:Learner.policy_state": "self",
    "vecgame.models:Learner.load_policy_state": "self, state",
    "vecgame.narrator:Narrator": "game",
    "vecgame.narrator:Narrator.replay": "self, words, actions",
    "vecgame.narrator:Narrator.show": "self, words, actions, seat",
    "vecgame.narrator:Narrator.record": "self, words, actions",
    "vecgame.narrator:Narrator.write": "self, records, folder",
}
ATTRIBUTES = {
    "vecgame:Game": "fields baselines default_policy observes_shoe",
    "vecgame:Kuhn": "chance_outcomes",
    "vecgame:Policy": "view_needs made_for suits_gpu",
    "vecgame:View": "game",
    "vecgame:Run": "network",
    "vecgame.policy:Needs": "LOOKAHEAD EXACT_CARDS SEAT_IDENTITY",
    "vecgame.solver:Solver": "metric assumes grade_error",
    "vecgame.narrator:Narrator": "keys",
    "vecgame.models:Learner": "distributes takes_opponents metric Settings",
    "vecgame.models:Setup": "rank ranks training_seed opponents",
    "vecgame.models:NetworkLearner": "progress",
    "vecgame.models:Decisions": "view",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_hook_keeps_its_parameters(name):
    assert breaks(SIGNATURES[name], pkgutil.resolve_name(name)) == []


@pytest.mark.parametrize("owner", ATTRIBUTES)
def test_an_attribute_stays(owner):
    for name in ATTRIBUTES[owner].split():
        assert hasattr(pkgutil.resolve_name(owner), name), name
