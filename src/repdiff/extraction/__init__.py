"""Reading the layers of a torch module, or the result of any function of tensors.

For each batch, `extractor.Extractor` takes three steps:

1. `batches` turns the batch into a `calls.ModelCall`, which can be repeated on some of its samples.
2. `infer` makes a `plan.ExtractionPlan`, from what the adapter declares and a dry run of the rest.
3. `executor` makes the call within `hooks`, and pools each layer as the plan says.
"""
