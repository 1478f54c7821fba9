"""diff calls a faithful copy the same, and never a model with a fault.

A model's own library decides whether a planted fault changes its output. Every adapter and every
kind of output needs a specimen: an entry in `architectures.py`, and perhaps one in `forms.py`.
"""

import math
import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest
from contract.architectures import ARCHITECTURES
from contract.forms import Form
from contract.specimens import Architecture

import repdiff
from repdiff.models.naming import parse_model
from repdiff.models.registry import ADAPTERS
from repdiff.outputs.registry import KINDS

pytestmark = [
    pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning"),
    # One process then pays for importing the libraries' models.
    pytest.mark.xdist_group("transformers"),
]

# Only a config can name their models, and so diff cannot.
ONLY_IN_A_CONFIG = {"trained", "features"}
# They give an output for each token, so another number of tokens is refused.
PAIRED_BY_POSITION = {"tagger", "masked_lm", "spans"}
# These have so few weights that each is scrambled in every form, and not only in the first.
SMALL = {"perceptron", "several_labels", "values", "projection", "frames", "bigram", "llama"}
ROUNDING = 2e-5
NO_DIFFERENCE = re.compile(r"None of the \d+ layers differs|differ by no more than rounding")
CASES = [
    pytest.param((architecture, form), id=f"{name}-{form.name}")
    for name, architecture in ARCHITECTURES.items()
    for form in architecture.forms
]

# The first fault of each is enough for the quick tests.
PREPROCESSOR_FAULTS = [
    pytest.param(*case.values, fault, id=f"{case.id}-{fault}", marks=[pytest.mark.long] * (at > 0))
    for case in CASES
    for architecture, form in case.values
    for at, fault in enumerate(architecture.inputs.faults if form.has_preprocessor else ())
]


@dataclass(frozen=True)
class Release:
    """An architecture's old model, against which new ones are shipped in one form."""

    architecture: Architecture
    form: Form
    folder: Path

    @property
    def old_form(self):
        return self.form if self.form.against_itself else self.architecture.forms[0]

    @cached_property
    def old(self):
        (folder := self.folder / "old").mkdir()
        return self.old_form.ship(self.architecture.specimen.copy(), folder)

    def diff(self, specimen, **options):
        architecture, options["data"] = self.architecture, self.architecture.inputs.data
        if not (self.old_form.declares_kind or self.form.declares_kind):
            options["kind"] = architecture.kind
        options |= architecture.options | self.old_form.options | self.form.options
        with tempfile.TemporaryDirectory(prefix="new", dir=self.folder) as folder:
            new = self.form.ship(specimen, Path(folder))
            if self.form.adapter is not None:
                assert parse_model(new, "new").adapter == self.form.adapter
            return repdiff.diff(self.old, new, device=self._device, examples=0, **options)

    @property
    def _device(self):
        return "cpu" if self.old_form.adapter else None


@pytest.fixture
def release(request, tmp_path):
    return Release(*request.param, tmp_path)


def cases(wanted):
    chosen = [case for case in CASES if wanted(*case.values[0])]
    return pytest.mark.parametrize("release", chosen, indirect=True)


def distance(found):
    """How far the outputs moved, by the numbers alone. A layer's drift does not count."""
    if "cosine" in found.summary.index:
        return math.sqrt(2 * max(0, 1 - found.summary.loc["cosine", "value"]))
    return found.samples["change"].max()


def assert_called_the_same(found):
    assert (found.decisions.changed, found.first_drift) == (0, None), found
    assert distance(found) <= ROUNDING, found


def assert_not_called_the_same(found, fault):
    assert not NO_DIFFERENCE.search(str(found)), f"{fault}: {found}"
    assert found.decisions.changed or distance(found) > ROUNDING, f"{fault}: {found}"


@pytest.mark.parametrize("adapter", sorted(ADAPTERS.keys() - ONLY_IN_A_CONFIG))
def test_every_adapter_that_runs_models_has_a_specimen(adapter):
    covered = {form.adapter for each in ARCHITECTURES.values() for form in each.forms}
    only_refuses = not hasattr(import_module(ADAPTERS[adapter].module), "load")
    assert adapter in covered or only_refuses


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_specimen(kind):
    assert kind in {each.kind for each in ARCHITECTURES.values()}


@cases(lambda architecture, form: True)
def test_a_copy_is_called_the_same_until_its_last_weight_is_scrambled(release):
    specimen = release.architecture.specimen
    found = release.diff(specimen.copy())
    assert found.kind == release.architecture.kind
    assert_called_the_same(found)
    name, faulty = next(specimen.with_a_weight_scrambled())
    assert_not_called_the_same(release.diff(faulty), name)


@cases(lambda architecture, form: architecture.reorder and not form.against_itself)
def test_classes_or_tokens_in_another_order_are_called_the_same(release):
    specimen = release.architecture.specimen
    reordered = release.architecture.reorder(specimen)
    assert specimen.differs_from(reordered)
    assert_called_the_same(release.diff(reordered))


@pytest.mark.parametrize(("release", "fault"), PREPROCESSOR_FAULTS, indirect=["release"])
def test_another_tokenizer_or_preprocessor_is_never_called_the_same(release, fault):
    specimen = release.architecture.specimen
    faulty = specimen.with_a_faulty_preprocessor(fault)
    assert specimen.differs_from(faulty)
    if fault == "no BOS" and release.architecture.name in PAIRED_BY_POSITION:
        with pytest.raises(repdiff.InputError, match=r"same .*(tokenizer|preprocessing)"):
            release.diff(faulty)
    else:
        assert_not_called_the_same(release.diff(faulty), fault)


@pytest.mark.long
@cases(lambda architecture, form: form is architecture.forms[0] or architecture.name in SMALL)
def test_no_scrambled_weight_that_changes_the_output_is_called_the_same(release):
    """The output alone must show it, since an export has no other layers."""
    layers, scrambled = "output" if release.old_form.adapter else None, 0
    for name, faulty in release.architecture.specimen.with_a_weight_scrambled():
        assert_not_called_the_same(release.diff(faulty, layers=layers), name)
        scrambled += 1
    assert scrambled
