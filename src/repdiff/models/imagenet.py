"""The classes of ImageNet-1k."""


def imagenet_classes() -> tuple[list[str], list[str]]:
    """List the short names and the WordNet ids of the 1,000 classes."""
    from timm.data import ImageNetInfo  # timm takes seconds to import.

    info = ImageNetInfo()
    names = [info.index_to_description(at).partition(",")[0] for at in range(info.num_classes())]
    return names, list(info.label_names())
