"""The analyst's commands, as they are typed."""

import csv
import errno
import io
import sys
from pathlib import Path

import pytest

import vecgame
from vecgame.games.blackjack.counting import pricing
from vecgame.runs.curves import read_metrics
from vecgame.runs.folder import read_result

SHOE = "game=blackjack", "game.cut_card=234"
QUICK = "counter.ramp=[1,2,4,8,12]", "games=2e5"


@pytest.fixture(autouse=True)
def short_pilots(monkeypatch):
    monkeypatch.setattr(pricing, "_SMALLEST_PILOT", 500_000)
    monkeypatch.setattr("vecgame.cli.tasks.coach._ROUNDS", 500_000)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.slow
def test_count_writes_what_python_finds(cli):
    found = cli.evaluate("task=count", *SHOE, *QUICK, "counter.indices=i18", "counter.wong=-1")
    counter = vecgame.Counter(indices="i18", ramp=[1, 2, 4, 8, 12], wong=-1)
    expected = vecgame.count(vecgame.Blackjack(cut_card=234), counter, games=200_000)
    for key in (
        "games",
        "flat_mean",
        "mean",
        "stderr",
        "sd",
        "score",
        "risk_of_ruin",
        "ramp",
        "trip_risk",
    ):
        assert found[key] == getattr(expected, key)
    assert sum(at["rounds"] for at in found["by_count"]) == found["games"]
    assert all((at["bet"] == 0) == (at["count"] < -1) for at in found["by_count"])
    written = rows(cli.folder / "count.csv")
    assert [float(row["mean"]) for row in written] == [at["mean"] for at in found["by_count"]]
    assert (cli.folder / "count.png").exists()


@pytest.mark.slow
def test_a_full_disk_names_the_file_and_a_retry_draws_any_title(cli, monkeypatch):
    def fill_the_disk(figure, path, **_):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("$10_$25.csv").write_text("hard 16,10,>=0,S")
    keys = "task=count", *SHOE, *QUICK, "counter.indices=$10_$25.csv", "out=a"
    with monkeypatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", fill_the_disk)
        assert "a/count.png: No space left" in cli.refusal("evaluate", *keys)
    saved = read_result(Path("a"))
    assert saved["status"] == "failed" and cli.evaluate(*keys)["mean"] == saved["mean"]
    assert "read 1 play\n" in cli.printed and "warning" not in cli.printed
    assert Path("a/count.png").stat().st_size


@pytest.mark.slow
def test_derived_indices_are_read_back(cli):
    found = cli.evaluate("task=indices", *SHOE, *QUICK, "counter.system=zen", "out=my plays (1)")
    plays = vecgame.Counter("zen", Path("my plays (1)/indices.csv")).plays
    assert [play.when for play in plays] == [row["when"] for row in found["indices"]] != []
    keys = "task=count", *SHOE, *QUICK, "counter.system=zen"
    with_plays = cli.evaluate(*keys, "counter.indices=my plays (1)/indices.csv")
    assert with_plays["mean"] != cli.evaluate(*keys)["mean"]


@pytest.mark.slow
def test_exact_tasks_take_the_cards_that_are_left_or_gone(cli):
    gone = cli.evaluate("task=exact", "game.decks=1", "removed=[5,5,4,4,6,A]")
    left = cli.evaluate("task=strategy", "game.decks=1", "shoe=[3,4,4,2,2,3,4,4,4,16]")
    assert gone["value"] == left["value"] and gone["value"][0] > 0.02
    assert gone["insurance"] == pytest.approx((16 - 29 / 2) / 45)
    chart = {row["hand"]: row for row in rows(cli.folder / "strategy.csv")}
    assert chart["hard 16"]["10"] == "S"
    hand = cli.evaluate("task=hand", "game.decks=1", "removed=K", "hand=[10,6]", "upcard=A")
    assert hand["insurance"] == pytest.approx((14 - 34 / 2) / 48)


@pytest.mark.slow
def test_removal_also_rates_your_own_tags(cli):
    own = "counter.system=[-1,0,1,1,2,1,0,0,0,-1]"
    found = cli.evaluate("task=removal", "game.decks=1", "game.max_split_hands=1", own)
    assert max(found["effects"]) == found["effects"][4]
    assert 0.9 < found["correlations"]["yours"]["betting"] < 1
    assert len(rows(cli.folder / "removal.csv")) == 9


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["basic", "optimal"])  # in a kernel, and step by step
def test_a_match_tells_the_spread_of_its_results(cli, policy):
    found = cli.evaluate(*SHOE, f"policy={policy}", "games=3e4")
    shares = {result["reward"]: result["share"] for result in found["results"]}
    assert sum(reward * share for reward, share in shares.items()) == pytest.approx(found["mean"])
    assert shares[1.5] == pytest.approx(0.0453, abs=0.005)
    assert found["sd"] == pytest.approx(1.15, abs=0.03)


@pytest.mark.slow
def test_play_shows_the_count_and_scores_the_bets(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("12\nn\ns\n" * 20))
    found = cli.evaluate("task=play", *SHOE, "counter.system=hilo", "games=4")
    assert "running count +0, 6.0 decks unseen, true count +0" in cli.printed
    assert found["bets"] == 4 and found["bets_value"] < found["ramp_value"] < 0
    monkeypatch.setattr(sys, "stdin", io.StringIO("?\ns\n"))
    assert "bets" not in cli.evaluate("task=play", *SHOE, "games=1")
    assert cli.printed.count("running count") == 1


@pytest.mark.slow
def test_a_counter_is_trained_priced_and_ranked(cli):
    rules = "game.decks=1", "game.cut_card=30", "game.max_split_hands=1"
    result = cli.train("experiment=counting", *rules, "games=3e5", "grades=1", "out=all/run")
    assert "Hi-Lo" in cli.printed and len(result["tags"]) == 10
    assert {"score/learned", "score/hilo"} < read_metrics(Path("all/run"))[-1].keys()
    priced = cli.evaluate("task=count", "policy=all/run", "games=3e6")
    assert priced["score"] == result["score"]
    assert cli.evaluate("task=sweep", "path=all")["ranking"][0]["metric"] == "score/learned"
    assert cli.evaluate("policy=all/run", "games=2000")["sd"] > 2
    for key, cause in ("counter.system=ko", "own count"), ("game.late_surrender=true", "never met"):
        assert cause in cli.refusal("evaluate", "task=count", "policy=all/run", key)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["task=count"], "set game.cut_card=234"),
        (["task=count", "game.decks=0"], "infinite deck"),
        (["task=count", "game=kuhn"], "for blackjack"),
        (["task=count", *SHOE, "policy=random"], "takes a chart"),
        (["task=count", *SHOE, *QUICK, "counter.wong=60"], "no round reached"),
        (["task=count", *SHOE, "counter.indices=nowhere.csv"], "neither a file"),
        (["task=count", *SHOE, "counter.sistem=ko"], "unknown key"),
        (["task=count", *SHOE, "+counter.foo=1"], "unknown key 'counter.foo'"),
        (["task=count", *SHOE, "counter=hilo"], "counter.KEY="),
        (["task=count", *SHOE, "counter.ramp=[1e-300,1e-299]"], "counter.ramp takes bets"),
        (["task=count", *SHOE, "counter.money=9", "counter.bankroll=1000"], "keep one"),
        (["task=count", *SHOE, "removed=[5]"], "no use for removed"),
        (["task=indices", *SHOE, "counter.indices=i18"], "no use for counter.indices"),
        (["task=match", *SHOE, "counter.system=ko"], "no use for counter.system"),
        (["task=play", "counter.system=ko"], "needs a cut card"),
        (["task=removal", "game.decks=0"], "infinite deck"),
        (["task=exact", "game.decks=1", "removed=[5,5,5,5,5]"], "5 cards of 5; there are 4"),
        (["task=exact", "removed=[5,X]"], "'X' is not a card"),
        (["task=exact", "removed=[5]", "shoe=[1]"], "not both"),
        (["task=exact", "game=leduc", "removed=[5]"], "for game=blackjack"),
        (["task=hand", "shoe=[0,24,24,24,24,24,24,24,24,96]", "hand=[A,7]", "upcard=9"], "has 0"),
    ],
)
def test_mistakes_are_refused_with_their_cause(cli, keys, cause):
    assert cause in cli.refusal("evaluate", *keys)
