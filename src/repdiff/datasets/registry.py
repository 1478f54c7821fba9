"""The labelled image sets. The plan reads this module; jobs get what they need as settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Download:
    """A file under the name that its publisher gives it. `md5` is None if none can be trusted."""

    name: str
    url: str
    md5: str | None = None
    # Whether keys name the file by its URL, even though its checksum is known.
    keyed_by_url: bool = False


@dataclass(frozen=True)
class LabelledSource:
    """Images and labels. `entry` takes the paths of the files and returns the two splits."""

    title: str
    entry: str
    classes: tuple[str, ...]
    image_shape: tuple[int, int, int]
    train_rows: int
    test_rows: int
    # Whether a mirror image keeps its label.
    flippable: bool
    downloads: tuple[Download, ...] = ()
    # Files that are read in place of the downloads where only they are present.
    unpacked: tuple[str, ...] = ()


_DIGITS = tuple("0123456789")
_SVHN = "http://ufldl.stanford.edu/housenumbers"

SOURCES = {
    "cifar10": LabelledSource(
        title="CIFAR-10",
        entry="repdiff.datasets.cifar:read_cifar10",
        classes=tuple("airplane automobile bird cat deer dog frog horse ship truck".split()),  # noqa: SIM905
        image_shape=(3, 32, 32),
        train_rows=50_000,
        test_rows=10_000,
        flippable=True,
        downloads=(
            Download(
                "cifar-10-python.tar.gz",
                "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
                "c58f30108f718f92721af3b95e74349a",
            ),
        ),
        unpacked=(
            *(f"cifar-10-batches-py/data_batch_{number}" for number in range(1, 6)),
            "cifar-10-batches-py/test_batch",
        ),
    ),
    "svhn": LabelledSource(
        title="SVHN",
        entry="repdiff.datasets.svhn:read_svhn",
        classes=_DIGITS,
        image_shape=(3, 32, 32),
        train_rows=73_257,
        test_rows=26_032,
        flippable=False,
        downloads=(
            Download(
                "train_32x32.mat", f"{_SVHN}/train_32x32.mat", "e26dedcc434d2e4c54c9b2d4a06d8373"
            ),
            Download(
                "test_32x32.mat", f"{_SVHN}/test_32x32.mat", "eb5a983be6a315427106f1b164d9cef3"
            ),
        ),
    ),
    "digits": LabelledSource(
        title="scikit-learn's digits",
        entry="repdiff.datasets.digits:read_digits",
        classes=_DIGITS,
        image_shape=(1, 8, 8),
        train_rows=1_097,
        test_rows=700,
        flippable=False,
    ),
    "shapes": LabelledSource(
        title="rendered shapes",
        entry="repdiff.datasets.shapes:render_shapes",
        classes=("square", "ellipse", "heart"),
        image_shape=(1, 8, 8),
        train_rows=1_100,
        test_rows=700,
        flippable=True,
    ),
}

# A data set is a source with its classes grouped. The groupings are this project's choice.
DATASETS: dict[str, dict[str, object]] = {
    "cifar10": {"source": "cifar10"},
    "cifar5": {
        "source": "cifar10",
        "groups": [
            ["airplane", "ship"],
            ["automobile", "truck"],
            ["bird", "frog"],
            ["cat", "dog"],
            ["deer", "horse"],
        ],
    },
    "cifar2": {
        "source": "cifar10",
        "groups": [
            ["airplane", "automobile", "ship", "truck"],
            ["bird", "cat", "deer", "dog", "frog", "horse"],
        ],
    },
    "svhn": {"source": "svhn"},
    "digits10": {"source": "digits"},
    "digits5": {"source": "digits", "groups": [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]},
    "digits2": {"source": "digits", "groups": [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]},
    "shapes": {"source": "shapes"},
}
