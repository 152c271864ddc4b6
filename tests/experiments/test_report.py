import csv
import json
import os
import re
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import yaml
from lightning.pytorch.callbacks import (
    Callback,
    EarlyStopping,
    EMAWeightAveraging,
    LambdaCallback,
    LearningRateMonitor,
)
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from lit_rl.cli import main
from lit_rl.experiments.report import plots as report_plots
from lit_rl.experiments.report.runs import find_runs
from lit_rl.experiments.report.variants import compare
from lit_rl.settings.stored_forms import to_stored
from tests.support import fit, logged
from tests.tiny_runs import tiny


def write_run(scores=(0, 1), seed=0, algorithm="lit_rl.DDPG", summary=(), config=(), **arguments):
    """A finished run whose evaluations are spread evenly over 100 steps and 10 seconds."""
    folder = Path("logs", f"run_{len(list(Path('logs').glob('*'))):02}")
    folder.mkdir(parents=True)
    arguments = {"env": "Task-v0", "total_steps": 100, **arguments}
    model = {"class_path": algorithm, "init_args": arguments}
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"seed_everything": seed, "model": model, **dict(config)})
    )
    steps = [100 * (i + 1) // len(scores) for i in range(len(scores))]
    rows = [f"{step},{score},{step / 10}\n" for step, score in zip(steps, scores, strict=True)]
    (folder / "metrics.csv").write_text("step,eval/return,time/seconds\n" + "".join(rows))
    ended = {"format": 1, "steps": 100, "episodes": 5, "seconds": 10, "finished": True}
    ended["evaluation"] = {"eval/return": scores[-1]}
    (folder / "summary.json").write_text(json.dumps(ended | dict(summary)))
    return folder


def write_seeds(finals, **arguments):
    return [write_run((-50, final), seed, **arguments) for seed, final in enumerate(finals)]


def variants():
    """Each section's labels, with their numbers of seeds."""
    return {
        comparison.env: {variant.label: len(variant.runs) for variant in comparison.variants}
        for comparison in compare(find_runs([Path("logs")]))
    }


def report(*folders):
    main(["report", *map(str, folders or ["logs"]), "--out", "out"])
    return Page(Path("out/index.html").read_text())


def table(name, *columns):
    with open(f"out/{name}.csv", newline="") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.text, self.tags, self.links = "", set(), []
        self.feed(source)

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing is nearly all of a report's time."""
    monkeypatch.setattr(report_plots, "pictures", lambda comparison: {"scores": b""})


def test_a_report_holds_the_statistics_of_the_last_evaluations(no_pictures):
    write_seeds([-9, -3, -2, -1, 40])
    write_seeds([50, 60, 70, 80, 900], cea=True)
    write_seeds([-4, -2, 0, 1, 2], prioritized=True)
    write_run((999, 100), n_step=3)
    page = report()
    assert table("scores", "variant", "seeds", "iqm") == [
        ("DDPG", "5", "-2"),
        ("DDPG + cea", "5", "70"),
        ("DDPG + n_step=3", "1", "100"),
        ("DDPG + prioritized", "5", "-0.333333333333"),
    ]
    assert table("comparisons", "variant", "other", "probability", "verdict")[:3] == [
        ("DDPG", "DDPG + cea", "0", "worse"),
        ("DDPG", "DDPG + n_step=3", "0", "too few seeds"),
        ("DDPG", "DDPG + prioritized", "0.38", "unclear"),  # 0 + 1 + 1.5 + 2 + 5 of 25
    ]
    assert table("curves", "axis", "x", "iqm")[:4] == [
        ("steps", "50", "-50"),
        ("steps", "100", "-2"),
        ("seconds", "5", "-50"),
        ("seconds", "10", "-2"),
    ]
    assert "B: DDPG + cea is better than A, D." in page.text
    assert "cannot tell any other pair apart" in page.text
    assert "Too few seeds to tell for C. Among 4 variants, 5 seeds of each" in page.text


def test_eight_variants_of_five_seeds_get_no_verdict_but_the_seeds_that_would_do(no_pictures):
    for n_step in range(1, 9):
        write_seeds(range(10 * n_step, 10 * n_step + 5), n_step=n_step)
    text = report().text
    assert set(table("comparisons", "low", "high", "verdict")) == {("0", "1", "too few seeds")}
    assert "is better than" not in text and "Among 8 variants, 7 seeds of each" in text


def test_the_picture_of_the_pairs_shows_the_verdicts():
    write_seeds([3, 6, 8, 9, 10])
    write_seeds([1, 2, 4, 5, 7], n_step=2)
    write_seeds([11, 12, 13, 14, 15], n_step=3)
    (comparison,) = compare(find_runs([Path("logs")]))
    (axes,) = report_plots._chances(comparison).axes
    grey, blue, orange = "#f1f1f1", "#b5d9f0", "#f6cdb0"
    colours = [to_hex(patch.get_facecolor()) for patch in axes.patches]
    assert colours == [grey, orange, grey, orange, blue, blue]
    # At a level of 0.05, up to 22 wins of 25 are unclear, which is 0.38 above a half.
    assert [text.get_text() for text in axes.texts[:2]] == ["0.84", "0.46\N{EN DASH}1.00"]


def test_random_play_and_the_baseline_are_given_as_numbers(no_pictures):
    for seed, random in enumerate((-4, -2)):
        scores = {"eval/return": 1, "eval/random_return": random, "eval/baseline_return": 0.5}
        write_run(seed=seed, summary={"evaluation": scores})
    assert "random play -3.000, baseline 0.5000" in report().text


def test_a_searchs_trials_count_only_where_their_folder_is_named():
    search = Path("logs/tune-DDPG")
    search.mkdir(parents=True)
    (search / "study.log").touch()
    write_run().rename(search / "trial_0")
    assert (len(find_runs([Path("logs")])), len(find_runs([search]))) == (0, 1)


def test_four_seeds_give_no_verdict_however_far_apart(no_pictures):
    write_seeds([1, 2, 3, 4])
    write_seeds([11, 12, 13, 14, 15], cea=True)
    assert "is better than" not in report().text
    assert table("comparisons", "verdict") == [("too few seeds",)] * 2


def test_real_runs_are_scored_by_their_monitor_with_or_without_a_logger(no_pictures):
    logging = fit(tiny(eval_every=12))
    silent = fit(tiny(seed=1, num_threads=1), logger=False)
    training = fit(tiny(monitor="train/return_avg100"))
    fit(tiny(seed=2), max_steps=12)
    report()
    found = table("runs", "metric", "score", "status")
    assert [status for *_, status in found] == ["scored"] * 3 + ["unfinished"]
    assert [float(score) for _, score, _ in found[:3]] == pytest.approx(
        [
            logged(logging, "eval/return")[24],
            silent.progress.evaluation["eval/return"],
            logged(training, "train/return_avg100")[24],
        ]
    )
    assert table("scores", "metric", "seeds") == [
        ("eval/return", "2"),
        ("train/return_avg100", "1"),
    ]


def test_unfinished_runs_are_scored_on_request_and_named(no_pictures, capsys):
    write_run((0, 1), seed=0)
    write_run((0, 5), seed=1, total_steps=400, summary={"finished": False})
    write_run(seed=2, summary={"finished": False, "evaluation": {}})
    assert "before the end" not in report().text
    assert table("runs", "status") == [("scored",), ("unfinished",), ("unfinished",)]
    page = report("logs", "--unfinished")
    assert sorted(table("runs", "score", "status", "reason")) == [
        ("", "unfinished", "last saved at step 100 of 100"),
        ("1", "scored", ""),
        ("5", "scored", "last saved at step 100 of 400"),
    ]
    assert "before the end" in page.text and "step 100 of 400" in page.text
    assert capsys.readouterr().out.count("Scored as far as it got") == 1


def test_watching_paths_and_spelling_make_no_variant():
    write_run(seed=0, cea={"model_path": "here.ckpt"}, prioritized=True)
    write_run(
        (1, 2, 3, 4),
        seed=1,
        cea={"model_path": "there.ckpt"},
        prioritized={"alpha": 0.6},
        buffer_size=5e4,
        eval_every=25,
        num_workers=1,
        config={"name": "other", "trainer": {"default_root_dir": "elsewhere", "precision": 32}},
    )
    assert variants() == {"Task-v0": {"DDPG + cea + prioritized": 2}}


def test_a_tuple_and_the_list_that_it_equals_make_one_task():
    write_run(seed=0, env_kwargs={"size": [2, 3]})
    write_run(seed=1, env_kwargs=to_stored({"size": (2, 3)}))
    assert variants() == {"Task-v0 (size=[2, 3])": {"DDPG": 2}}


def test_text_and_the_number_that_it_spells_are_never_pooled():
    for seed, value in enumerate((7, "7")):
        write_run(seed=seed, env_kwargs={"level": value})
        write_run(seed=seed, algorithm="mine.Mine", note=value)
    assert variants() == {
        "Task-v0": {'Mine + note="7"': 1, "Mine + note=7": 1},
        'Task-v0 (level="7")': {"DDPG": 1},
        "Task-v0 (level=7)": {"DDPG": 1},
    }


def test_a_variant_is_named_by_what_sets_it_apart_within_its_algorithm():
    for alpha in (0.9, 0.6):
        write_run(prioritized={"alpha": alpha})
    write_run()
    write_run(config={"trainer": {"devices": 2}})
    for n_step in (10, 3, 1):
        write_run(algorithm="lit_rl.SAC", n_step=n_step)
    for part in ("a.Net", "b.Net"):
        write_run(algorithm="not_installed.Mine", part={"class_path": part})
    assert list(variants()["Task-v0"]) == [
        *("DDPG", "DDPG + prioritized", "DDPG + prioritized.alpha=0.9"),
        "DDPG + trainer.devices=2",
        *("SAC + n_step=1", "SAC + n_step=3", "SAC + n_step=10"),
        *("Mine + part.class_path=a.Net", "Mine + part.class_path=b.Net"),
    ]


def test_a_label_names_the_extensions_that_all_variants_share():
    for bonus in (False, True):
        write_run(algorithm="lit_rl.BootstrappedDQN", ebu=True, bonus=bonus)
    assert [*variants()["Task-v0"]] == ["BootstrappedDQN + ebu", "BootstrappedDQN + ebu + bonus"]


@pytest.mark.parametrize(
    ("runs", "in_a_sweep", "expected"),
    [
        ("old:0 old:1 new:0 new:1", False, {"--name=new": 2, "--name=old": 2}),
        ("old:0 old:1 new:2 new:3", False, {"--name=new": 2, "--name=old": 2}),
        ("old:0 new:1", True, {"--name=new": 1, "--name=old": 1}),
        (":0 fixed:0", False, {"": 1, "--name=fixed": 1}),
        ("monday:0 tuesday:1", False, {"": 2}),
        ("a-seed0:0 a-seed1:1 b_seed_0:0 b_seed_1:1", False, {"--name=a": 2, "--name=b": 2}),
    ],
)
def test_names_part_runs_unless_they_only_tell_seeds_apart(runs, in_a_sweep, expected):
    for name, seed in (run.split(":") for run in runs.split()):
        folder = write_run(seed=int(seed), config={"name": name})
        if in_a_sweep:
            (folder / "sweep.json").write_text('{"format": 1, "completed": null}')
    labels = {f"DDPG + {trait}" if trait else "DDPG": seeds for trait, seeds in expected.items()}
    assert variants() == {"Task-v0": labels}


def test_callbacks_in_a_config_part_runs_unless_they_only_watch():
    def averaging(decay):
        return {"class_path": "lightning.EMAWeightAveraging", "init_args": {"decay": decay}}

    watcher = {"class_path": "lightning.pytorch.callbacks.LearningRateMonitor"}
    lists = [None, [watcher], averaging(0.9), [watcher, averaging(0.9)], [averaging(0.5)]]
    for seed, callbacks in enumerate(lists):
        write_run(seed=seed, config={"trainer": {"callbacks": callbacks}})
    assert variants()["Task-v0"] == {
        "DDPG": 2,
        "DDPG + callback EMAWeightAveraging.decay=0.5": 1,
        "DDPG + callback EMAWeightAveraging.decay=0.9": 2,
    }


class Shrink(Callback):
    def __init__(self, factor):
        self.factor, self.calls = factor, 0

    def on_train_batch_end(self, trainer, model, *_):
        self.calls += 1
        next(model.parameters()).data.mul_(self.factor)


def test_so_do_the_callbacks_of_runs_that_were_started_from_python():
    shrink = Shrink(0.9)
    lists = [[], [LearningRateMonitor()], [shrink], [shrink], [Shrink(0.5)]]
    lists += [[EMAWeightAveraging(decay=decay)] for decay in (0.9, 0.5)]
    for seed, callbacks in enumerate(lists):
        fit(tiny(seed=seed, total_steps=10), callbacks=callbacks)
    (comparison,) = compare(find_runs([Path("logs")]))
    seeds = [[run.seed for run in variant.runs] for variant in comparison.variants]
    assert sorted(seeds) == [[0, 1], [2, 3], [4], [5], [6]]


def test_a_run_that_a_callback_ended_is_scored_but_not_one_that_was_cut_short(no_pictures):
    def at_target():
        return EarlyStopping("eval/return", mode="max", stopping_threshold=-1e9)

    fit(tiny(seed=0, eval_every=8), callbacks=[at_target()])
    fit(tiny(seed=1, eval_every=8), callbacks=[at_target()], min_steps=12)
    fit(tiny(seed=2), max_time={"microseconds": 1})
    with pytest.raises(ZeroDivisionError):  # before the minimum, with the stop asked for
        crash = LambdaCallback(
            on_train_batch_end=lambda trainer, *_: 1 / (trainer.global_step - 10)
        )
        fit(tiny(seed=3, eval_every=8), callbacks=[at_target(), crash], min_steps=20)
    text = report().text
    found = table("runs", "steps", "status")
    assert found == [("8", "scored"), ("12", "scored"), ("", "unfinished"), ("", "unfinished")]
    assert "ended early, as at a target score: 2 in A" in text


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ({"stopping_threshold": 3.5}, "scored"),
        ({"stopping_threshold": 4.5}, "unfinished"),
        ({"divergence_threshold": 4.5}, "scored"),
        ({"patience": 2}, "scored"),
        ({"patience": 3}, "unfinished"),
        ({"patience": 3, "min_delta": 10}, "scored"),
        ({"patience": 3, "mode": "min"}, "scored"),
    ],
)
def test_where_a_summary_is_silent_the_config_s_rule_says_if_it_ended_the_run(rule, status):
    arguments = {"monitor": "eval/return", "mode": "max", "patience": 99} | rule
    trainer = {"callbacks": {"class_path": "EarlyStopping", "init_args": arguments}}
    stopped = {"total_steps": 400, "summary": {"finished": False}}
    folder = write_run((1, 5, 3, 4), config={"trainer": trainer}, **stopped)
    assert find_runs([folder])[0].status == status


def test_environments_are_never_pooled_and_their_pictures_never_share_a_name(no_pictures):
    tasks = [{}, {"env": "task/v0"}, {"env_kwargs": {"size": 9}}, {"max_episode_steps": 5}]
    for seed, task in enumerate(tasks):
        write_run(seed=seed, **task)
    report()
    names = ["Task-v0", "Task-v0 (max_episode_steps=5)", "Task-v0 (size=9)", "task/v0"]
    assert table("scores", "env", "seeds") == [(name, "1") for name in names]
    assert len(list(Path("out").glob("*.png"))) == 4


def test_a_run_counts_once_and_a_repeated_seed_is_not_a_second(no_pictures):
    older, newer = write_run([1]), write_run([2])
    os.utime(older / "summary.json", (0, 0))
    Path("logs/z_link").symlink_to(newer.resolve())
    Path("logs/z_loop").symlink_to(".")
    page = report("logs", newer, Path("logs").resolve())
    assert table("runs", "path", "status") == [(str(older), "duplicate"), (str(newer), "scored")]
    assert table("scores", "seeds", "iqm") == [("1", "2")]
    assert f"the same settings and seed as {newer}" in page.text


def test_runs_that_cannot_be_scored_are_named_with_the_reason(no_pictures, capsys):
    write_run()
    reasons = {
        write_run(seed=1, summary={"finished": False, "steps": 50}): "step 50 of 100",
        write_run(seed=2, total_steps=200): "step 100 of 200",
        write_run([1, np.nan], seed=3): "eval/return is nan",
        write_run(seed=4, summary={"format": 99}): "newer lit_rl",
        write_run(seed=5, monitor="eval/is_success"): "no final evaluation",
    }
    for name, content in (
        ("config.yaml", "[:"),
        ("summary.json", "[]"),
        ("metrics.csv", "step,eval/return\n1,1\n"),
    ):
        (write_run(seed=6) / name).write_text(content)
        reasons[max(Path("logs").iterdir())] = f"{name} is damaged"
    (write_run(seed=7) / "summary.json").unlink()
    reasons[max(Path("logs").iterdir())] = "not been saved"
    Path("logs/version_0").mkdir()
    reasons[Path("logs/version_0")] = "config.yaml cannot be read"
    page, printed = report(), capsys.readouterr().out
    given = dict(table("runs", "path", "reason"))
    for folder, reason in reasons.items():
        assert reason in given[str(folder)]
        assert str(folder) in page.text and str(folder) in printed
    assert table("scores", "seeds") == [("1",)]
    assert "Unfinished or unreadable seeds: 5 in A" in page.text


def test_users_text_stays_text_in_the_page_the_tables_and_the_pictures(monkeypatch, recwarn):
    markup, formula, maths = "<script>alert(1)</script>", "=SUM(1,2)", r"$\nope{$"
    drawn, save = [], Figure.savefig

    def watch(figure, *args, **kwargs):
        drawn.extend(text.get_text() for legend in figure.legends for text in legend.get_texts())
        save(figure, *args, **kwargs)

    monkeypatch.setattr(Figure, "savefig", watch)
    shared = {"algorithm": "mine._Mine", "env": f"@{maths} 環境 {markup}"}
    write_run([-3.5], config={"name": formula}, note=maths, **shared).rename("logs/<b>bold")
    write_run([-1, -2], config={"name": "\t+1\r=2"}, note=markup, **shared)
    page = report()
    assert not {"script", "b"} & page.tags
    assert all(text in page.text for text in (markup, formula, maths, "<b>bold"))
    assert table("runs", "name", "score") == [(f"'{formula}", "-3.5"), ("'\t+1\r=2", "-2")]
    assert table("scores", "env")[0] == (f"'{shared['env']}",)
    assert f"A: _Mine + note={maths} (n=1)" in drawn
    assert not recwarn.list


def test_eight_noisy_variants_make_small_pictures_and_a_page_that_stands_alone():
    generator = np.random.default_rng(0)
    for n_step in range(1, 9):
        for seed in range(2):
            write_run(generator.normal(size=25).cumsum().tolist(), seed, n_step=n_step)
    page = report()
    sizes = {path.name: path.stat().st_size for path in Path("out").glob("*.png")}
    assert set(sizes) == {f"task-v0-{k}.png" for k in ("scores", "steps", "time", "comparisons")}
    assert max(sizes.values()) < 150_000
    assert [link[:27] for link in page.links] == ["data:image/png;base64,iVBOR"] * 4


def test_a_crowd_of_variants_is_ranked_and_the_best_are_shown(no_pictures, capsys):
    rates = np.geomspace(1e-4, 1e-2, 20).tolist()
    for rank, rate in enumerate(rates):
        write_seeds([10 * rank + seed for seed in range(8)], actor_lr=rate)
    page, printed = report(), capsys.readouterr().out
    assert re.findall(r"^  (\w): .* n=8", printed, re.M) == list("TSRQPONMLKJIHGFE")
    assert "Of all 19 others, T is better than 19." in page.text
    assert "B: DDPG + actor_lr=0.0001274" in page.text and repr(rates[1]) in page.text
    assert (len(table("scores", "iqm")), len(table("comparisons", "verdict"))) == (20, 20 * 19)


def test_the_pictures_of_a_crowd_do_not_grow_with_it(monkeypatch):
    monkeypatch.setattr(report_plots, "_png", lambda figure: figure.get_size_inches().tolist())
    for n_step in range(40):
        write_run((0, n_step), n_step=n_step)
    (comparison,) = compare(find_runs([Path("logs")]))
    sizes = report_plots.pictures(comparison)
    assert "ranking" in sizes and np.max(list(sizes.values())) < 16


def test_labels_are_rounded_unless_that_would_mislead():
    for gamma in (1 / 3, 0.5000001, 0.5000002, 0.999999):
        write_run(gamma=gamma)
    labels = [label.removeprefix("DDPG + gamma=") for label in variants()["Task-v0"]]
    assert labels == ["0.3333", "0.5000001", "0.5000002", "0.999999"]


def test_what_cannot_be_reported_is_refused_without_making_a_folder(
    no_pictures, capsys, monkeypatch
):
    def refusal(folder, out="out"):
        with pytest.raises(SystemExit, match="1"):
            main(["report", folder, "--out", out])
        assert not Path("out").exists()
        return capsys.readouterr().err

    assert "logs does not exist" in refusal("logs")
    assert "no runs under" in refusal(".")
    stopped = write_run(summary={"finished": False})
    assert f"(unfinished): {stopped}" in refusal("logs")
    shutil.rmtree(stopped)
    config = write_run() / "config.yaml"
    assert "must name a folder" in refusal("logs", str(config))
    assert "cannot be written" in refusal("logs", str(config / "out"))
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "'report' extra" in refusal("logs")
