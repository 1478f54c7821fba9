import tracemalloc

import numpy as np
import pytest
import torch
from probes.made_up import CPU, normal, problem_of, run, uniform, values

from repdiff import InputError
from repdiff.probes import batches, problem
from repdiff.probes.batches import PreparedSplits, Scaling, shuffled_batches
from repdiff.probes.problem import ProbeTask
from repdiff.probes.stack import Stack, StackedNetwork, initial_parameters, predict

Y = uniform()
NOISY = Y + 0.2 * normal(*Y.shape)


def as_torch_nn(parameters):
    layers = []
    for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
        layer = torch.nn.Linear(*weight.shape)
        layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias[0])})
        layers += [layer, torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1])


@pytest.mark.parametrize(
    "tasks",
    [[ProbeTask((0, 1, 2))], [ProbeTask((0,)), ProbeTask((2,))], [ProbeTask((0, 1), (3, 2))]],
    ids=["shared", "per factor", "classes"],
)
def test_every_member_of_a_stack_follows_autograd_and_adam(tasks):
    made = problem_of(NOISY, np.floor(Y * [3, 2, 50]), ["a", "b"])
    scaling = Scaling(made.train.features, "scalar", CPU)
    prepared = PreparedSplits.of(made, scaling)
    members = [
        StackedNetwork(s, rate, task) for rate in (1e-3, 1e-2) for s in (4, 5) for task in tasks
    ]
    stack = Stack(members, (7, 7), prepared, batch_size=96)
    stack.advance_to(3)
    stack.advance_to(15)
    for member, found in zip(members, predict(stack.parameters, prepared.test), strict=True):
        network = as_torch_nn(initial_parameters((3, 7, 7, member.task.outputs), member.seed))
        optimiser = torch.optim.Adam(network.parameters(), lr=member.learning_rate)
        targets = torch.from_numpy(member.task.targets(made))
        batches = shuffled_batches(1000, 96, member.seed)
        for _ in range(15):
            rows = next(batches)
            outputs = network(prepared.train.take(rows))
            if member.task.classes:
                heads = zip(outputs.split([3, 2], 1), targets[rows].split([3, 2], 1), strict=True)
                loss = sum(torch.nn.functional.cross_entropy(*head) for head in heads) / 2
            else:
                loss = torch.nn.functional.mse_loss(outputs, targets[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        assert found == pytest.approx(network(prepared.test.resident).detach().numpy(), abs=1e-5)


def test_an_epoch_shows_every_row_once():
    batches = shuffled_batches(10, 4, seed=0)
    first, second = np.concatenate([next(batches) for _ in range(5)]).reshape(2, 10)
    assert sorted(first) == sorted(second) == list(range(10))
    assert list(first) != list(second)


def test_a_budget_in_epochs_is_counted_in_steps():
    curve = run("linear", problem_of(NOISY, Y), steps=None, epochs=3, batch_size=100)
    assert values(curve, "steps") == [30]


def test_a_probe_that_was_still_improving_is_flagged_and_can_train_to_its_plateau():
    made = problem_of(NOISY, Y)
    short = run("linear", made, steps=20)
    long = run("linear", made, steps=20, max_steps=5000)
    assert values(short, "still_improving") == [1]
    assert values(long, "still_improving") == [0]
    assert 20 < values(long, "steps") < 5000
    assert values(long, "r2") == pytest.approx(values(run("least_squares", made), "r2"), abs=0.01)


def test_a_probe_stops_at_its_own_plateau_whatever_it_is_stacked_with():
    made = problem_of(NOISY, Y)
    together = run("linear", made, [0, 1, 2], steps=20, max_steps=5000)
    assert len(set(values(together, "steps"))) > 1
    for seed in range(3):
        alone = run("linear", made, [seed], steps=20, max_steps=5000)
        assert list(together[together["seed"] == seed]["value"]) == pytest.approx(
            alone["value"], abs=1e-5
        )


def test_the_weights_that_validate_best_are_kept_when_a_probe_overfits():
    made = problem_of(normal(200, 10), Y[:200])
    scaling = Scaling(made.train.features, "scalar", CPU)
    prepared = PreparedSplits.of(made, scaling)
    task = ProbeTask((0, 1, 2))
    stack = Stack([StackedNetwork(0, 0.01, task)], (24, 24), prepared, batch_size=128)
    seen = []
    for step in range(5, 101, 5):
        stack.advance_to(step)
        splits = (("validation", prepared.validation), ("test", prepared.test))
        seen.append(
            [task.scores(made, s, predict(stack.parameters, f)[0]).mean() for s, f in splits]
        )
    curve = run("mlp", made, steps=100, checks=20)
    assert max(seen) != seen[-1]
    assert [values(curve, name)[-1] for name in ("validation_r2", "r2")] == pytest.approx(max(seen))


@pytest.mark.parametrize("rate", [10, 1e30])
@pytest.mark.parametrize("name", ["mlp", "trace"])
def test_divergence_is_an_error_whether_or_not_it_reaches_infinity(name, rate):
    with pytest.raises(InputError, match=r"diverged at the learning rate .* Lower learning_rates"):
        run(name, problem_of(NOISY, Y), learning_rates=[rate])


@pytest.mark.parametrize("name", ["mlp", "least_squares"])
def test_large_pixels_are_never_copied_whole(name, monkeypatch):
    monkeypatch.setattr(batches, "RESIDENT_BYTES", 1 << 16)
    monkeypatch.setattr(problem, "CHUNK_VALUES", 1 << 14)
    monkeypatch.setattr("repdiff.rows.BLOCK_VALUES", 1 << 14)
    pixels = np.random.default_rng(0).integers(0, 256, (40_000, 128), dtype=np.uint8)
    factors = uniform(len(pixels), 1)
    run(name, problem_of(pixels[:100], factors[:100]), steps=4)
    tracemalloc.start()
    run(name, problem_of(pixels, factors), steps=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.nbytes
