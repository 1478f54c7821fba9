"""Adapters of PEFT that put learnt tokens before the input, such as prompt and prefix tuning."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.modes import evaluation_mode
from repdiff.extraction.plan import Declaration
from repdiff.models.model import ModelHead
from repdiff.models.network import NetworkModel
from repdiff.models.preprocessing import limit_tokens
from repdiff.models.spec import ModelUse

_TASKS = ("CAUSAL_LM", "SEQ_CLS", "TOKEN_CLS")


@dataclass(frozen=True)
class _Prompted:
    """Gives the logits of the input's own tokens. Its layers have more, so it shows none."""

    wrapper: Any

    @property
    def generation_config(self) -> Any:
        return self.wrapper.generation_config

    def __call__(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
    ) -> dict[str, Tensor]:
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        with evaluation_mode(self.wrapper, input_ids.device):
            logits = self.wrapper(input_ids=input_ids, attention_mask=mask, **types).logits
        return {"logits": logits[:, -input_ids.shape[1] :] if logits.ndim == 3 else logits}


def with_virtual_tokens(base: NetworkModel, wrapper: Any, use: ModelUse) -> NetworkModel:
    """Run the `PeftModel` in the place of its base model, with that one's tokenizer."""
    config = wrapper.active_peft_config
    if config.task_type not in _TASKS or use.head is ModelHead.NONE:
        raise InputError(
            f"its PEFT adapter adds virtual tokens ({config.peft_type.value}), so it is compared "
            "only by the logits of a language model, a classifier or a tagger. Leave kind= out, "
            "or run it with PEFT and compare the saved outputs."
        )
    own = base.info.preprocessing
    if own is not None and (positions := getattr(wrapper.config, "max_position_embeddings", None)):
        own = limit_tokens(own, positions - config.num_virtual_tokens)
    caller = BatchCaller(_Prompted(wrapper), base.caller.device)
    return replace(base, caller=caller, declared=Declaration()).with_info(preprocessing=own)
