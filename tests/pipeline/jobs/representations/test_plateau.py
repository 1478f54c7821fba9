"""Training in rounds ends when validation stops rising, with the weights of the best round."""

import numpy as np
import pandas as pd
import pytest
import torch

from repdiff.pipeline.plan.config_files import plan_of
from repdiff.pipeline.plan.states import length_of
from repdiff.training.plateau import Plateau

NARROW = {"widths": [4, 4, 8, 8], "features": 16, "batch_size": 16, "steps": 20}


@pytest.mark.parametrize(
    ("means", "rounds", "trained", "kept"),
    [
        ([0.1, 0.5, 0.6, 0.605, 0.9], 9, 4, 4),
        ([0.1, 0.5, 0.4, 0.9], 9, 3, 2),
        ([-3, -2, -1, 0], 3, 3, 3),
        ([0.5, 0.5, 0.9], 9, 2, 1),
        ([0.1, 0.9], 1, 1, 1),
    ],
)
def test_it_ends_at_the_first_round_without_a_gain(means, rounds, trained, kept):
    network, scores = torch.nn.Linear(1, 1), (np.array([m - 0.25, m + 0.25]) for m in means)
    plateau = Plateau(network, scores.__next__, 2, {"rounds": rounds, "tolerance": 0.01})
    for number in range(1, 10):
        torch.nn.init.constant_(network.eval().weight, number)
        if not plateau.end_round():
            break
        assert network.training
    assert plateau.means == pytest.approx(means[:trained])
    assert np.mean(plateau.restore_best()) == pytest.approx(means[kept - 1])
    assert network.weight.item() == kept


def test_each_round_has_the_whole_schedule_and_the_first_is_a_plain_training(train, many_sprites):
    plain, once = train("conv_supervised", many_sprites, **NARROW)
    weights, facts = train("conv_supervised", many_sprites, **NARROW, rounds=3, tolerance=1e-9)
    log, first = (pd.read_csv(file.with_name("log.csv")) for file in (weights, plain))
    assert list(log["step"]) == list(range(1, 61))
    assert list(log["learning_rate"]) == 3 * list(first["learning_rate"])
    assert list(log["loss"][:20]) == list(first["loss"])
    assert facts["r2_by_round"][:1] == once["r2_by_round"]
    assert np.mean([*facts["validation_r2"].values()]) == pytest.approx(max(facts["r2_by_round"]))
    assert facts["r2_by_round"][2] > facts["r2_by_round"][0]


def test_a_single_round_changes_no_key_and_more_rounds_do(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def jobs(**settings):
        capacity = {"datasets": ["sprites"], "rows": 50, "representations": ["conv_supervised"]}
        capacity["settings"] = {"conv_supervised": settings} if settings else {}
        config = {"studies": ["capacity"], "seeds": 2, "capacity": capacity}
        return plan_of(config).book.of("train_encoder", "encode")[:2]

    plain, (training, _) = jobs(), jobs(rounds=4)
    assert [job.key for job in jobs(rounds=1, tolerance=0.1)] == [job.key for job in plain]
    assert training.key != plain[0].key
    assert length_of(training) == 4 * length_of(plain[0])
