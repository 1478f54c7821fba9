"""Representations from our own networks. The ResNets are apart, since timm is slow to import."""

from torch import nn

from repdiff.devices import choose_device, seeded
from repdiff.errors import InputError
from repdiff.models.architectures.convnet import SIDE, VAE, convnet
from repdiff.models.architectures.pixels import BATCH
from repdiff.models.direct import outputs_of
from repdiff.models.trained import load_weights, restore
from repdiff.pipeline.jobs.representations.request import EncodeRequest


def conv_random(job: EncodeRequest) -> None:
    """Store the features of the network from which `conv_supervised` starts with this seed."""
    with seeded(job.seed):
        network = convnet(job.channels, job.settings["widths"], job.settings["features"])
    write_outputs(job, network, SIDE)


def conv_supervised(job: EncodeRequest) -> None:
    """Store the features that the supervised network's linear head was trained on."""
    network = convnet(job.channels, job.settings["widths"], job.settings["features"])
    write_outputs(job, load_trained(job, network, "conv_supervised"), SIDE)


def vae(job: EncodeRequest) -> None:
    """Store the posterior mean of every latent, the inactive ones included."""
    network = VAE(job.channels, *(job.settings[key] for key in ("widths", "features", "latents")))
    write_outputs(job, load_trained(job, network, "vae", "beta"), SIDE)


def load_trained(job: EncodeRequest, network: nn.Module, name: str, *keys: str) -> nn.Module:
    """Load the job's weights into `network`, checking that the settings in `keys` agree."""
    if job.weights is None:
        raise InputError("This representation is trained. Train it first, and pass its weights.")
    state, about = load_weights(job.weights)
    restore(network, state, job.weights.parent, name)
    for key in keys:
        if (earlier := about["settings"][key]) != job.settings[key]:
            raise InputError(
                f"{job.weights} was trained with {key} {earlier}, not {job.settings[key]}. Use the "
                "weights that were trained for this data set with these settings."
            )
    return network


def write_outputs(job: EncodeRequest, network: nn.Module, side: int) -> None:
    """Store what the network gives for every image, seen at `side` × `side` pixels."""
    job.write(outputs_of(network, side, choose_device(job.device)), images=BATCH)
