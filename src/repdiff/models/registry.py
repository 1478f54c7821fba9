"""The adapters by name. A new source of models is one file in `adapters/` and one entry here.

An adapter's module has one or two functions:

    load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model
    resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel

`load` builds the model. If that is a torch module or any other function of tensors, it returns
`network.wrap_network(...)`, which preprocesses, pools, and checks that no row depends on its batch.
`resolve` is optional. It downloads into `scratch`, and reads what the model declares.

The planner reads this module, so it names the adapters' code and does not import it.
"""

from dataclasses import dataclass

from repdiff.extraction.names import OUTPUT, PENULTIMATE


@dataclass(frozen=True)
class Adapter:
    """Where an adapter's code is, and how its models are named.

    Attributes:
        description: the help for its key in an entry of `models`. Without one, it has no such key.
        keys: the other keys that such an entry may have.
        layer: the layer that the studies read unless they are given others.
        prefix: a command names its models as `prefix:SOURCE`, or `prefix:SOURCE@CHECKPOINT`.
        suffix: a command names its models by a path that ends so.
        archive_member: or by the path of a zip archive that holds a file of this name.
        python_types: its models are objects of such a `module:Class`. The first that fits is taken.
        source_is_file: the source is a path, which becomes the spec's `file`.
        fetch: the `module:function(name, revision, out)` that downloads a model for the workflow.
        images_only: its models take no texts, which the planner then refuses.
        needs_inputs: its models compute, and do not only look rows up.
    """

    module: str
    description: str | None = None
    keys: tuple[str, ...] = ("classes", "batch_size")
    layer: str = OUTPUT
    prefix: str | None = None
    suffix: str | None = None
    archive_member: str | None = None
    python_types: tuple[str, ...] = ()
    source_is_file: bool = False
    fetch: str | None = None
    images_only: bool = False
    needs_inputs: bool = True


_HERE = "repdiff.models.adapters"
_NETWORK = ("classes", "batch_size", "checkpoints", "dtype")
_PIXELS = ("image_size", "mean", "std")
_LIBRARY = (*_NETWORK, *_PIXELS, "arguments", "revision", "pretrained")

ADAPTERS = {
    "timm": Adapter(
        f"{_HERE}.timm",
        "A timm model, such as `resnet18.a1_in1k`, or its repository.",
        _LIBRARY,
        PENULTIMATE,
        prefix="timm",
        fetch=f"{_HERE}.timm:fetch",
        images_only=True,
    ),
    "torchvision": Adapter(
        f"{_HERE}.torchvision",
        "A torchvision classifier, such as `resnet50`.",
        _LIBRARY,
        PENULTIMATE,
        prefix="torchvision",
        fetch=f"{_HERE}.torchvision:fetch",
        images_only=True,
    ),
    "huggingface": Adapter(
        f"{_HERE}.huggingface",
        "A model of transformers or sentence-transformers: its name on the hub, or a folder.",
        (*_NETWORK, "revision", "max_tokens", "arguments"),
        prefix="hf",
        fetch="repdiff.models.hub:fetch",
    ),
    "cifar_resnet": Adapter(
        f"{_HERE}.cifar_resnet",
        "The depth of the built-in ResNet for `checkpoints`.",
        (*_NETWORK, *_PIXELS),
        PENULTIMATE,
        prefix="cifar_resnet",
        images_only=True,
    ),
    "function": Adapter(
        f"{_HERE}.function",
        "Your `module:function` that returns a torch module.",
        (*_NETWORK, *_PIXELS, "arguments", "preprocess", "reads"),
    ),
    "trained": Adapter(
        f"{_HERE}.trained",
        "A data set: the classifiers that the workflow trains on it.",
        ("batch_size", "dtype", "seeds", "recipe"),
        PENULTIMATE,
        images_only=True,
    ),
    "features": Adapter(
        f"{_HERE}.features",
        "A file of features (`file:key` picks an array), or one per seed.",
        (),
        "features",
        needs_inputs=False,
    ),
    "onnx": Adapter(f"{_HERE}.onnx", suffix=".onnx", source_is_file=True),
    "torchscript": Adapter(
        f"{_HERE}.torchscript",
        archive_member="constants.pkl",
        python_types=("torch.jit:ScriptModule",),
        source_is_file=True,
    ),
    "torch_export": Adapter(
        f"{_HERE}.torch_export",
        suffix=".pt2",
        python_types=("torch.export:ExportedProgram", "torch.export._unlift:_StatefulGraphModule"),
        source_is_file=True,
    ),
    "gguf": Adapter(f"{_HERE}.gguf", suffix=".gguf", source_is_file=True),
    "peft": Adapter(f"{_HERE}.peft", python_types=("peft:PeftModel", "peft:PeftMixedModel")),
    "quanto": Adapter(
        f"{_HERE}.quanto", python_types=("optimum.quanto:QuantizedTransformersModel",)
    ),
    "scikit_learn": Adapter(f"{_HERE}.scikit_learn", python_types=("sklearn.base:BaseEstimator",)),
    "module": Adapter(f"{_HERE}.module", python_types=("torch.nn:Module",)),
}
