"""Training a VAE or a β-VAE on the images alone."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from repdiff.datasets.factors.store import load_split
from repdiff.devices import copy_to_device, place, seeded
from repdiff.models.architectures.convnet import SIDE, VAE
from repdiff.models.architectures.pixels import as_input
from repdiff.store.zarrs import read_rows
from repdiff.training.steps import EncoderJob, minimise, predict_split, require_finite, save_encoder

ACTIVE_VARIANCE = 0.01


def train_vae(job: EncoderJob) -> dict[str, Any]:
    """Minimise reconstruction + β·KL and save the network. Return which latents it uses."""
    settings = job.settings
    beta, warm_up = settings["beta"], settings["beta_warm_up"]
    images = read_rows(load_split(job.store, "train").images)

    def objective(step: int, rows: np.ndarray) -> dict[str, torch.Tensor]:
        reconstruction, kl = negative_elbo(network, as_input(images[rows], SIDE, job.device))
        # At full weight from the start, the KL term shuts latents before the decoder can use them.
        weight = beta * min(1, step / max(1, warm_up * settings["steps"]))
        return {"loss": reconstruction + weight * kl, "reconstruction": reconstruction, "kl": kl}

    with seeded(job.seed):
        network = VAE(images.shape[1], *(settings[k] for k in ("widths", "features", "latents")))
        # Starting at the mean brightness spares a short run the steps that would only find it.
        brightness = torch.from_numpy(images.mean(axis=(0, 2, 3)) / 255)
        with torch.no_grad():
            network.upsample[-1].get_parameter("bias").copy_(brightness.logit(eps=1e-3))
        place(network, job.device)
        minimise(job, network, objective, len(images))

    means = predict_split(network, load_split(job.store, "validation"), SIDE, job.device)
    require_finite(means, cause="the latents are NaN or infinite")
    variances = means.var(axis=0, dtype=np.float64)
    save_encoder(job, network, (images.shape[1], SIDE, SIDE))
    return {
        "active_latents": int(np.sum(variances > ACTIVE_VARIANCE)),
        "active_above": ACTIVE_VARIANCE,
        "latent_variances": variances.tolist(),
    }


def negative_elbo(network: VAE, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the Bernoulli reconstruction loss and the KL from N(0, I), in nats for each image."""
    mean, log_variance = network.posterior(images)
    # Drawn on the CPU, so that a seed means the same noise on every device.
    noise = copy_to_device(torch.randn(mean.shape), mean.device)
    logits = network.decode(mean + noise * torch.exp(log_variance / 2))
    reconstruction = functional.binary_cross_entropy_with_logits(logits, images, reduction="sum")
    kl = torch.sum(mean**2 + log_variance.exp() - 1 - log_variance) / 2
    return reconstruction / len(images), kl / len(images)
