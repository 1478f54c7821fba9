"""`repdiff compare`: measures of two or more feature files, and TD if there are labels."""

from typing import Annotated

import typer

from repdiff.cli.flags import flag


def compare(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="A B [C]", help="Files of features, each PATH or PATH:KEY."),
    ],
    measures: Annotated[
        str, flag("NAMES", "Joined by commas. docs/measures.md lists them.")
    ] = "cka,cca_r2",
    labels: Annotated[
        str | None, flag("FILE", "A class for each sample, or 0/1 for each label. Adds td_cls.")
    ] = None,
    groups: Annotated[
        str | None, flag("FILE", "A group for each sample, such as its patient. None is split.")
    ] = None,
    as_json: Annotated[bool, flag(None, "Print JSON, not tables.", "--json")] = False,
    options: Annotated[
        list[str] | None, flag("MEASURE.NAME=VALUE", "Can be repeated.", "--option")
    ] = None,
    seed: Annotated[int, flag(None, "Draws the test rows and the subsample.")] = 0,
    pool: Annotated[
        str,
        flag(
            "HOW", "For maps and tokens: mean, flatten, positions, cls or last. Or two: cls,mean."
        ),
    ] = "mean",
    mask: Annotated[list[str] | None, flag("FILE", "0 marks padding. One, or one each.")] = None,
    subsample: Annotated[
        int | None, flag("N", "Use N random samples for measures without labels.")
    ] = None,
    rank_tol: Annotated[
        float | None, flag("X", "Singular values up to X count as rounding noise.")
    ] = None,
    test_share: Annotated[
        float | None, flag("X", "The share of each class held out; 0.2 if not given.")
    ] = None,
    test: Annotated[list[str] | None, flag("FILE", "Test features: one for each input.")] = None,
    test_labels: Annotated[str | None, flag("FILE", "The classes of the test features.")] = None,
    test_groups: Annotated[str | None, flag("FILE", "As --groups, for test features.")] = None,
    test_mask: Annotated[list[str] | None, flag("FILE", "As --mask, for test features.")] = None,
    penalty: Annotated[
        str | None, flag("X", "The inverse penalty, or auto; 1 if not given.", "--C")
    ] = None,
    scaling: Annotated[str | None, flag("HOW", "scalar (if not given) or whiten.")] = None,
) -> None:
    """Measure how alike representations of the same samples are, and how often heads disagree.

    Rows are samples, matched by id where both files have ids, and else by
    position. Reads .npy, .npz, Zarr, .pt, .safetensors, HDF5, .mat, CSV, TSV
    and Parquet. KEY picks an array, a layer or columns.

    \b
    Examples:
      repdiff compare a.npy b.npy
      repdiff compare f.zarr:layer1 f.zarr:layer4 g.npz:pooled --json
      repdiff compare a.csv b.csv --measures gulp --option gulp.lambda=0.01
      repdiff compare a.pt b.pt --labels samples.csv:species
      repdiff compare a.npy b.npy --labels y.npy \\
          --test a2.npy --test b2.npy --test-labels y2.npy
    """
    from repdiff.cli.comparing import compared, print_comparison, print_json, raise_failures
    from repdiff.cli.comparison_request import CompareRequest, task_of
    from repdiff.cli.terminal import messages_in_flags

    with messages_in_flags():
        request = CompareRequest(inputs, measures, options, pool, mask, subsample, rank_tol, seed)
        task = task_of(
            request,
            labels,
            test_share,
            test,
            test_labels,
            test_mask,
            penalty,
            scaling,
            groups,
            test_groups,
        )
        comparison = compared(request, task, floors=not as_json)
        (print_json if as_json else print_comparison)(comparison)
        raise_failures(comparison)
