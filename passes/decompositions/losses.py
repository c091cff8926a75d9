"""Classification losses."""

from typing import Literal

from atc_det.passes.decompositions.builder import INT64, Builder, Symbol
from atc_det.passes.decompositions.registry import decomposition

# ONNX Runtime sums for any other word, even "elementwise_mean". That is right only for a word that says so.
Reduction = Literal["none", "sum", "mean", "Sum", "SUM"]


@decomposition("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    op: Builder,
    log_probabilities: Symbol,
    labels: Symbol,
    class_weights: Symbol | None = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> Symbol:
    labels = labels.cast(INT64)
    ignored = None if ignore_index is None else labels.equals(ignore_index)
    labels = op.Where(ignored, 0, labels) if ignored else labels
    chosen = op.GatherElements(log_probabilities, labels.unsqueeze(1), axis=1).squeeze(1)
    weights = class_weights and op.Gather(class_weights, labels)
    if ignored:
        chosen, weights = (op.Where(ignored, 0.0, x) for x in (chosen, weights or op.constant(1, chosen.dtype)))
    losses = -chosen * weights if weights else -chosen
    if reduction == "none":
        return losses
    total = op.ReduceSum(losses, keepdims=0)
    if reduction != "mean":
        return total
    return total / op.ReduceSum(weights, keepdims=0) if weights else op.ReduceMean(losses, keepdims=0)


@decomposition("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(
    op: Builder,
    scores: Symbol,
    labels: Symbol,
    class_weights: Symbol | None = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> list[Symbol]:
    # Before opset 13, LogSoftmax takes every axis from the given one on, so the classes go last.
    classes_last = op.Reshape(scores, [0, 0, -1]).transpose(0, 2, 1)
    logarithms = op.LogSoftmax(classes_last, axis=2).transpose(0, 2, 1).reshape(scores.shape())
    loss = negative_log_likelihood(
        op, logarithms, labels, class_weights, ignore_index=ignore_index, reduction=reduction
    )
    return [loss, logarithms]
