"""Runs, policies, matches and charts, as a terminal and a notebook show them."""

import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from places import FIXTURES, REFERENCE

from vecgame import (
    Blackjack,
    Chart,
    Env,
    Holdem,
    Run,
    TwentyOne,
    VecgameError,
    View,
    load_policy,
    match,
)

TWO = TwentyOne(players=2)


def test_a_match_prints_every_seat_and_draws_itself():
    result = match(TWO, load_policy("threshold:17", TWO), load_policy("random", TWO), games=2000)
    mean, first, second, speed = str(result).splitlines()
    assert mean.startswith(f"mean    {result.mean:+.5f} +- {result.stderr:.5f}")
    assert (first, second) == (f"seat 0  {result.seats[0]}", f"seat 1  {result.seats[1]}")
    assert speed.startswith("2,000 games at") and "data:image/png" in result._repr_html_()


def test_policies_print_their_settings_and_draw_themselves_if_a_solver_can():
    rollout, threshold = load_policy("rollout:5", TWO), load_policy("threshold:17", TWO)
    assert repr(threshold) == "Threshold(total=17) for twenty_one-v1 players=2"
    assert repr(rollout) == f"Rollout(base={threshold!r}, samples=5)"
    assert threshold._repr_png_().startswith(b"\x89PNG")
    for policy in rollout, load_policy("tight", Holdem()), load_policy("draw_count", Blackjack(0)):
        assert policy._repr_png_() is None


def test_a_chart_prints_as_a_grid():
    chart = Chart.read(REFERENCE / "chart_6d_s17_das.csv")
    assert str(chart).splitlines()[7].split() == ["hard", "11", *["Dh"] * 9, "H"]
    assert chart._repr_html_().count("<td") == 360


def test_a_run_prints_its_grade_and_keeps_its_name_as_text(tmp_path):
    folder = shutil.copytree(FIXTURES / "format1-selfplay", tmp_path / "<b>run")
    run = Run(folder)
    assert "SelfPlay on " in repr(run) and repr(run).endswith("regret 0.640176")
    assert repr(run.policy).startswith("NetworkPolicy(MLP of ")
    assert "&lt;b&gt;run" in run._repr_html_() and "<img" in run._repr_html_()
    (folder / "metrics.jsonl").unlink()
    assert "<img" not in Run(folder / "checkpoint.safetensors")._repr_html_()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["selfplay", "tiny", "original"])
def test_an_exported_network_plays_as_the_run_does(name, tmp_path):
    run = Run(FIXTURES / f"format1-{name}")
    run.export_onnx(tmp_path / "player.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "player.onnx")
    for tables in (1, 500):
        state = Env(run.game, tables, device="cpu").reset()
        inputs = {"observation": state.observation.long().numpy(), "legal": state.legal.numpy()}
        action, *found = session.run(None, inputs)  # only a trained chance of winning is there
        expected = run.policy.values(View(state.observation, state.legal))
        expected = expected if run.policy.gives_estimates else expected[:1]
        torch.testing.assert_close([*map(torch.from_numpy, found)], [*expected])
        assert np.array_equal(action, found[0].argmax(1))


@pytest.mark.slow
def test_a_mixed_strategy_is_exported_with_its_probabilities(tmp_path):
    run = Run(FIXTURES / "format2-mirror")
    run.export_onnx(tmp_path / "player.onnx")
    observation, legal = run.game.observations()
    inputs = {"observation": observation.long().numpy(), "legal": legal.numpy()}
    (found,) = onnxruntime.InferenceSession(tmp_path / "player.onnx").run(["probabilities"], inputs)
    torch.testing.assert_close(torch.from_numpy(found), run.policy(View(observation, legal)))


@pytest.mark.slow
def test_a_network_that_would_export_for_one_batch_size_is_refused(tmp_path):
    run = Run(FIXTURES / "format1-selfplay")
    run.network.register_forward_hook(lambda _, __, out: out + torch.zeros(len(out), 1))
    with pytest.raises(VecgameError, match=r"x\.shape\[0\]"):
        run.export_onnx(tmp_path / "player.onnx")


def test_a_run_without_a_network_says_so():
    with pytest.raises(VecgameError, match="holds a Genome, not a network"):
        Run(FIXTURES / "format1-evolution").export_onnx("player.onnx")
