"""Naming what differs inside an attention, whether it is built in or written out.

Every attention has a softmax. What goes into it shows the scale and the mask, and comparing that
with the products of the queries and the keys shows the heads and the axis of the tokens.
"""

from collections.abc import Callable, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from lockstep.check.frameworks.wording import for_framework
from lockstep.check.graph.functions import softmax
from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.tolerance import MASKED, is_close
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.matching.difference import Difference
from lockstep.check.ports.matching.segment import Gap, Segment

FIT_TOLERANCE = 2e-4  # Scores are sums of products that cancel, so they have more round-off.


class Attention(NamedTuple):
    node: Node
    scores: Tensor  # (batch x heads, queries, keys)
    hidden: Tensor  # where the mask applies
    weights: Tensor


class Reading(NamedTuple):
    heads: int
    across_batch: bool  # It takes the examples of the batch for the tokens.


def differences(gap: Gap) -> list[Difference]:
    """Return the causes of a gap with an attention on both sides, if they explain its scores."""
    theirs, own = _attention(gap.of_a), _attention(gap.of_b)
    if not (theirs and own) or gap.of_a.extra_layers or gap.of_b.extra_layers:
        return []
    causes = _same_shape(gap, theirs, own) if theirs.scores.shape == own.scores.shape else None
    if causes is None:
        causes = list(_other_shape(gap, theirs, own))
    name = own.node.layer or None
    found = [gap.difference("attention", cause, fix, node=own.node) for cause, fix in causes]
    return [
        each._replace(finding=each.finding._replace(layer=name or each.finding.layer))
        for each in found
    ]


def _attention(segment: Segment) -> Attention | None:
    """Return the softmax of a segment, or the one just before it."""
    before = [segment.graph.producers.get(value) for value in segment.sources]
    nodes = [*segment.nodes, *filter(None, before)]
    return next(filter(None, (_at_softmax(node, segment.get) for node in nodes)), None)


def _at_softmax(node: Node, get: Callable[[int], Tensor | None]) -> Attention | None:
    scores, weights = get(node.inputs[0]), get(node.outputs[0])
    if node.kind != "softmax" or scores is None or weights is None or scores.ndim < 3:
        return None
    scores, weights = (x.reshape(-1, *x.shape[-2:]).astype(float) for x in (scores, weights))
    return Attention(node, scores, ~(scores > -MASKED / 10), weights)


def has_scores_of(graph: Graph, softmax_node: Node, query: Node, key: Node) -> bool:
    """Return whether a softmax gets the products of these two layers' outputs, in this order."""
    attention = _at_softmax(softmax_node, graph.values.get)
    projections = (graph.values[layer.outputs[0]] for layer in (query, key))
    return bool(attention and _read(attention, *projections))


def _scale(scores: Tensor, products: Tensor, visible: Tensor) -> float | None:
    """Return the factor that turns the products into the scores, if there is one."""
    x, y = products[visible], scores[visible]
    if not x.any():
        return None
    factor = float(x @ y / (x @ x))
    return factor if is_close(y, factor * x, FIT_TOLERANCE) else None


def _same_shape(gap: Gap, theirs: Attention, own: Attention) -> list[tuple[str, str]] | None:
    """Compare the scale, the mask and the softmax's axis. Return None for unrelated scores."""
    a, b, causes = gap.state.a.name, gap.state.b.name, []
    visible = ~theirs.hidden & ~own.hidden
    ratio = _scale(own.scores, theirs.scores, visible) if visible.any() else 1.0
    if ratio is None:
        shifts = (own.scores - theirs.scores)[visible]
        if theirs.hidden.any() == own.hidden.any() or not is_close(np.sign(shifts.round()), shifts):
            return None
        one = b if theirs.hidden.any() else a
        cause = f"{one} adds its attention mask to the scores as 0s and 1s, which hides nothing."
        return [(cause, "make the mask boolean, or add -inf where a position is hidden")]
    if abs(ratio - 1) > FIT_TOLERANCE:
        cause = f"The attention's scale in {b} is {ratio:.4g} times that in {a}."
        fix = f"multiply the scores by {1 / ratio:.4g}. The usual scale is 1 / sqrt(a head's size)"
        causes.append((cause, fix))
    causes += _masks(gap, theirs.hidden, own.hidden)
    with np.errstate(all="ignore"):
        over_keys = [np.allclose(np.nan_to_num(e.weights.sum(-1), nan=1), 1) for e in (theirs, own)]
        for each, name, is_right in ((theirs, a, over_keys[0]), (own, b, over_keys[1])):
            if not is_right and any(over_keys):
                is_queries = is_close(each.weights, softmax(each.scores, 1), FIT_TOLERANCE)
                axis = "the queries" if is_queries else "another axis"
                cause = (
                    f"The attention's softmax in {name} runs over {axis}, and not over the keys."
                )
                causes.append((cause, "use the same axis. The keys are the last one"))
    return causes


def _masks(gap: Gap, theirs: Tensor, own: Tensor) -> Iterator[tuple[str, str]]:
    a, b, framework = gap.state.a.name, gap.state.b.name, gap.state.b.framework
    if own.any() and theirs.any():
        # Keras also hides the whole row of a padded query, which is no difference.
        rows = ~(theirs.all(-1) & own.any(-1) & ~own.all(-1))
        rows &= ~(own.all(-1) & theirs.any(-1) & ~theirs.all(-1))
        if (own != theirs)[rows].all():
            fix = (
                "invert it. True means attend in Keras, Flax and scaled_dot_product_attention, but "
                "hide in nn.MultiheadAttention and masked_fill"
            )
            yield "The attention mask is inverted: each model hides what the other attends to.", fix
            return
    rows = np.expand_dims(~theirs.all(-1) & ~own.all(-1), -1)
    future = np.triu(np.ones(own.shape[1:], bool), 1) & rows
    is_causal = [future.any() and mask[future].all() for mask in (theirs, own)]
    if is_causal[0] != is_causal[1]:
        argument = for_framework(
            framework,
            "use_causal_mask=True",
            "a causal mask, or is_causal=True",
            "make_causal_mask",
        )
        cause = f"Only {a if is_causal[0] else b} has a causal mask, which hides later positions."
        yield cause, f"use {argument}" if is_causal[0] else "remove the causal mask"
    rest = np.broadcast_to(rows & ~future if any(is_causal) else rows, own.shape)
    if not np.array_equal(theirs[rest], own[rest]):
        if theirs[rest].any() and own[rest].any():
            yield "The attention masks hide different positions.", f"use the mask of {a}"
        else:
            argument = for_framework(framework, "attention_mask", "key_padding_mask", "mask")
            cause = f"Only {b if own[rest].any() else a} masks positions, such as the padding."
            yield cause, "remove the mask" if own[rest].any() else f"pass the same {argument}"


def _other_shape(gap: Gap, theirs: Attention, own: Attention) -> Iterator[tuple[str, str]]:
    a, b = gap.state.a, gap.state.b
    projections = [a.values[node.outputs[0]] for node in a.layers_before([gap.of_a.end])]
    for query, key in permutations(projections[-3:], 2):
        wanted, found = _read(theirs, query, key), _read(own, query, key)
        if wanted and found and wanted.across_batch != found.across_batch:
            cause = "The attention takes the batch axis for the time axis in one of the models."
            yield cause, "check batch_first, and the order of its input's axes"
        elif wanted and found and wanted.heads != found.heads:
            cause = (
                f"The attention has {wanted.heads} heads in {a.name} and {found.heads} in {b.name}."
            )
            yield cause, f"use num_heads={wanted.heads}"


def _read(attention: Attention, query: Tensor, key: Tensor) -> Reading | None:
    """Find how the scores come from these queries and keys, each of them (batch, time, width)."""
    if query.ndim != 3 or key.ndim != 3 or query.shape[-1] != key.shape[-1]:
        return None
    for across_batch in (False, True):
        q, k = (x.swapaxes(0, 1) if across_batch else x for x in (query, key))
        heads, remainder = divmod(len(attention.scores), len(q))
        fits = attention.scores.shape[1:] == (q.shape[1], k.shape[1]) and len(q) == len(k)
        if fits and not remainder and q.shape[-1] % heads == 0:
            q, k = (x.reshape(*x.shape[:2], heads, -1) for x in (q, k))
            products = np.einsum("nqhd,nkhd->nhqk", q, k).reshape(attention.scores.shape)
            if _scale(attention.scores, products, ~attention.hidden):
                return Reading(heads, across_batch)
    return None
