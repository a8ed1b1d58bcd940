"""`make gpu-check` holds only the cards of its targets to them, and reports a job that fails."""

from dataclasses import fields
from typing import get_args, get_type_hints

import pytest
import torch

from benchmarks import gpu_check, parity
from benchmarks.gpu_jobs import Measurement, Plan
from vecgame import Blackjack, Holdem, Kuhn, Leduc, TwentyOne
from vecgame.engines import KernelEngine

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("card", "free", "is_full"),
    [("NVIDIA H200", 1e11, True), ("NVIDIA H100 MIG 1g.10gb", 9e9, False), ("A100", 7e10, False)],
)
def test_only_the_cards_of_the_targets_get_the_full_size(monkeypatch, card, free, is_full):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: card)
    monkeypatch.setattr(gpu_check, "free_memory", lambda _: free)
    plan = gpu_check.plan_for(torch.device("cuda", 0))
    assert plan.keys("a=1 b=2", "b=3") == ["a=1", "b=2" if is_full else "b=3", "device=cuda:0"]
    assert not gpu_check.plan_for(torch.device("mps")).is_full


@pytest.mark.parametrize("is_full", [False, True])
def test_a_miss_counts_only_at_full_size_and_a_failure_always(monkeypatch, is_full):
    def broken(plan):
        raise SystemExit("error: out of memory")

    jobs = {"broken": broken, "slow": lambda plan: [Measurement("seconds", 9, most=3)]}
    monkeypatch.setattr(gpu_check, "_JOBS", jobs)
    lines, is_well = gpu_check.report(Plan(CPU, is_full), ["slow"])
    assert ("MISSED" in "".join(lines), is_well) == (is_full, not is_full)
    assert f"torch {torch.__version__}" in "".join(lines)
    lines, is_well = gpu_check.report(Plan(CPU, is_full), jobs)
    assert not is_well and lines[-1] == "error: out of memory" and "seconds" in "".join(lines)


@pytest.mark.parametrize("game", [Blackjack, TwentyOne, Holdem])
def test_the_variants_of_a_game_take_every_choice_of_its_rules(game):
    kinds = get_type_hints(game)
    for rule in (field.name for field in fields(game)):
        seen = {getattr(variant, rule) for variant in parity.VARIANTS if type(variant) is game}
        choices = {each for each in get_args(kinds[rule]) if isinstance(each, str)}
        assert len(seen) > 1 and seen >= choices, rule


def test_a_kernel_that_differs_fails_the_report_at_any_size(monkeypatch):
    def drifted(game, device):
        return KernelEngine(Leduc(), device)

    monkeypatch.setattr(parity, "VARIANTS", [Leduc(), Kuhn()])
    monkeypatch.setattr(parity, "LONG_MATCHES", [])
    monkeypatch.setattr(parity, "counting_difference", lambda *_: None)
    monkeypatch.setattr(parity, "KernelEngine", drifted)
    lines, is_well = gpu_check.report(Plan(CPU, is_full=False), ["parity"])
    assert lines[-2:] == ["parity FAILED:", "kuhn-v1 differs in the words after the first deal"]
    assert not is_well
