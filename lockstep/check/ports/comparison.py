"""Taking two models through the first three stages of a comparison."""

from functools import partial

import numpy as np

from lockstep.check.graph.links import OutputPair, transfer
from lockstep.check.graph.views import Weights
from lockstep.check.ports import frozen, gradients, inputs, norms, tracing, weights
from lockstep.check.ports.batches import InputOptions, supply
from lockstep.check.ports.matching.difference import UNCONFIRMED, Difference, merge_repeats
from lockstep.check.ports.predictions import ROUND_OFF, TOLERANCE, prediction_gap, usable_batches
from lockstep.check.ports.tracing import Alignment
from lockstep.check.report import Finding, Report
from lockstep.check.side import Side, in_parallel
from lockstep.core.text import join_truncated, pluralize
from lockstep.errors import BadInput

LARGE = 16  # A power of two, so that scaling by it and back changes no bit.
LARGE_TOLERANCE = 1e-3
MAX_FORWARD_GAP = 1e-3  # Beyond this, gradients differ too much for a comparison to say anything.


class Comparison:
    """Each stage is a method, which adds what it finds and what it covered to the report."""

    alignment: Alignment  # of the models as they predict
    training_alignment: Alignment

    def __init__(self, a: Side, b: Side, report: Report) -> None:
        self.a, self.b, self.report = a, b, report
        self.forward_gap = float("inf")  # with random weights, and with A's eps in B
        self.is_same_network = False
        report.names = (a.name, b.name)

    def architecture(self, options: InputOptions) -> None:
        """Stage 1: give both models the same random weights, and compare every operation."""
        a, b, report = self.a, self.b, self.report
        supplier, origin = supply([a, b], options)
        other = b if supplier is a else a
        arrangements = other.call(
            inputs.arrangements, supplier.batches, supplier.call(inputs.input_names)
        )
        other.batches = arrangements[0]
        in_parallel(*(partial(_randomize, side, seed) for seed, side in enumerate((a, b))))
        if not all(
            np.isfinite(each).all() for each in supplier.ask("predict", supplier.batches[0])
        ):
            raise BadInput(
                f"{supplier.name} predicts NaN or infinity on a batch {origin}. If it needs "
                "special inputs, give them with --data, or define inputs(rng)."
            )
        tried = []
        for other.batches in arrangements:
            tried.append((alignment := self._align(training=False), other.batches))
            if alignment.is_input_found:
                break
        self.alignment, other.batches = min(tried, key=lambda pair: pair[0].cost)
        self._confirm_by_predicting()
        if self.forward_gap <= ROUND_OFF:
            self._try_large_values()
        self._report(self.alignment, known=[])
        report.rows = self.alignment.rows
        report.notes += self.alignment.notes

        shapes, shapes_in_b = (inputs.describe_shapes(side.batches[0]) for side in (a, b))
        if shapes != shapes_in_b:
            shapes += f" in {a.name} and {shapes_in_b} in {b.name}"
        count = sum(link.b[0].view.size for link in self.alignment.pairing.links)
        report.covered.insert(
            0,
            f"Architecture: {pluralize(self.alignment.layer_count, 'layer')} with "
            f"{pluralize(count, 'weight')} were paired and given the same random values. The "
            f"operations were compared on a batch {origin}, of shape {shapes}.",
        )

    def _align(self, training: bool) -> Alignment:
        a, b = self.a, self.b
        graph, _ = in_parallel(
            partial(a.call, tracing.trace_portably, a.batches[0], training, a.name),
            partial(b.call, tracing.trace_and_keep, b.batches[0], training, b.name),
        )
        return b.call(tracing.align_with, graph, training)

    def _confirm_by_predicting(self) -> None:
        """Run both models as they are. That is the last word on what tracing can't explain."""
        a, b, alignment = self.a, self.b, self.alignment
        b.ask("set_weights", transfer(alignment.pairing, a.ask("get_weights"), b.own_weights))
        self._use_eps_of(a)
        self.forward_gap = prediction_gap(a, b, alignment.pairing.outputs, usable_batches(a)[:2])
        if self.forward_gap <= ROUND_OFF:
            alignment.drop_unconfirmed()
        elif self.forward_gap > TOLERANCE and not any(
            each.changes_predictions or each.topic in ("sharing", "eps")
            for each in alignment.differences
        ):
            text = (
                "Each operation agrees by itself, but the whole models' predictions differ by "
                f"{self.forward_gap:.2g} of their size. Look for randomness, for state that one "
                "call leaves for the next, and at how the padded positions are used."
            )
            finding = Finding("forward", None, None, "bug", text)
            alignment.differences.append(Difference("predictions", finding))

    def _try_large_values(self) -> None:
        """Look for limits that ordinary activations don't reach, as with ReLU6 beside ReLU."""
        a, b, pairing = self.a, self.b, self.alignment.pairing
        before = {side: side.batches for side in (a, b)}
        biases = {link.a[0].view.variable for link in pairing.links if link.role == "bias"}
        for side in (a, b):
            side.batches = [tuple(x * LARGE if x.dtype.kind == "f" else x for x in side.batches[0])]
        self._scale_in_both(biases, LARGE)
        if LARGE_TOLERANCE < prediction_gap(a, b, pairing.outputs, range(1)) < np.inf:
            found = self._align(training=False).differences
            known = {each.finding for each in self.alignment.differences}
            self.alignment.differences += [
                each
                for each in found
                if each.finding not in known and each.topic not in UNCONFIRMED
            ]
        self._scale_in_both(biases, 1 / LARGE)
        for side, batches in before.items():
            side.batches = batches

    def _scale_in_both(self, variables_of_a: set[str], factor: float) -> None:
        links = self.alignment.pairing.links
        linked = [link for link in links if any(t.view.variable in variables_of_a for t in link.a)]
        of_a = self.a.call(tracing.scale, variables_of_a, factor, linked)
        self.b.call(tracing.fill, linked, of_a)

    def _use_eps_of(self, side: Side) -> None:
        """Give B's norms the eps of A, so that the later stages see past that, or their own."""
        for variable, (of_a, of_b) in self.alignment.eps.items():
            self.b.ask("set_eps", variable, of_a if side is self.a else of_b)

    def _report(self, alignment: Alignment, known: list[Difference]) -> None:
        """Report an alignment's differences, except where an earlier one has shown them."""
        for pair in alignment.pairing.outputs:
            if finding := self._output_activation(pair):
                alignment.differences.append(Difference("output", finding))
        seen = {(each.topic, each.finding.layer) for each in known}
        seen |= {("surplus", layer) for layer in self._idle_surplus(alignment)}
        findings = []
        for topic, finding, *_ in alignment.differences:
            if topic == "unpaired" and not self.report.not_checked:
                self.report.not_checked.append(finding.cause or "")
            elif topic != "unpaired" and (topic, finding.layer) not in seen:
                findings.append(finding)
        self.report.findings += merge_repeats(findings)

    def _idle_surplus(self, alignment: Alignment) -> set[str]:
        """Return B's layers whose extra bias or scale is frozen at a value that does nothing."""
        trainable, own = self.b.ask("trainable"), self.b.own_weights
        return {
            layer
            for layer, view, value in alignment.pairing.surplus
            if not trainable.get(view.variable) and (view.read(own) == value).all()
        }

    def _output_activation(self, pair: OutputPair) -> Finding | None:
        """A model may leave its last activation to its loss, which the training stage checks."""
        if not (name := pair.activation_of_a or pair.activation_of_b):
            return None
        having, lacking = (self.a, self.b) if pair.activation_of_a else (self.b, self.a)
        cause = f"Only {having.name} applies {name} at its end."
        fix = f"In {self.b.name}, {'add' if lacking is self.b else 'remove'} it."
        if name == "exp":
            cause = f"{having.name} ends in softmax, and {lacking.name} in log_softmax."
            fix = "Use the same in both."
        if lacking.can_train:
            sentence = f"{cause} The other's outputs were converted before they were compared."
            self.report.covered += [sentence] * (sentence not in self.report.covered)
            return None
        if lacking.framework == "torch":
            fix += " If it is left to PyTorch's loss, return that from build(), or add predict()."
        return Finding("forward", pair.layer, cause, "bug", fix, pair.place)

    def note_unused_weights(self) -> None:
        for side, used in zip((self.a, self.b), self.alignment.used_variables, strict=True):
            if unused := [name for name in side.ask("trainable") if name not in used]:
                note = f"No prediction of {side.name} depends on {join_truncated(unused)}."
                self.report.notes.append(note)

    def own_weights(self, required: bool) -> None:
        """Stage 2: if B holds A's weights, check their places and the predictions."""
        a, b, report, links = self.a, self.b, self.report, self.alignment.pairing.links
        if not weights.holds_copy(links, a.own_weights, b.own_weights):
            report.covered.append("Weights: no weights were transferred. Each model has its own.")
            if required:
                cause = f"No weights were transferred: {b.name} doesn't hold those of {a.name}."
                fix = "Load them in build(), or let convert copy them."
                report.findings.append(Finding("forward", None, cause, "bug", fix))
            return
        random_weights = [side.ask("get_weights") for side in (a, b)]
        self.use_weights(b.own_weights)
        gap = prediction_gap(a, b, self.alignment.pairing.outputs, usable_batches(a))
        if gap > ROUND_OFF:
            found = weights.misplaced(links, a.own_weights, b.own_weights, (a.name, b.name))
            report.findings += merge_repeats(list(found))
        if gap > TOLERANCE and not (report.findings or report.not_checked):
            text = f"With their own weights, the predictions differ by {gap:.2g} of the largest."
            report.findings.append(Finding("forward", None, None, "bug", text))
        report.covered.append(
            f"Weights: {b.name} holds values of {a.name}, and their places were checked. With "
            f"them, the predictions differ by {gap:.2g} of the largest."
        )
        for side, values in zip((a, b), random_weights, strict=True):
            side.ask("set_weights", values)
        self._use_eps_of(a)

    def use_weights(self, weights_of_b: Weights) -> None:
        """Put both models back as their files built them, but with these weights in B."""
        self._use_eps_of(self.b)
        self.a.ask("set_weights", self.a.own_weights)
        self.b.ask("set_weights", weights_of_b)

    def gradients(self) -> None:
        """Stage 3: compare the models in training mode, and then their gradients."""
        a, b, report = self.a, self.b, self.report
        self.training_alignment = alignment = self._align(training=True)
        if any(alignment.is_random):
            self._keep_only_settings(alignment)
        elif self.alignment.differs_inside:
            alignment.drop_unconfirmed()
        self._report(alignment, known=self.alignment.differences)
        found = [*frozen.compare(a, b, alignment.pairing.links)]
        report.findings += merge_repeats(found + norms.compare(a, b, alignment.norms))
        covered = "Training mode: dropout, running statistics and frozen layers were compared."

        if any(alignment.is_random):
            report.covered.append(
                f"{covered} Its other operations and the gradients were not, since they depend on "
                "random numbers that the models can't share."
            )
            return
        if self.forward_gap > MAX_FORWARD_GAP or any(
            each.topic == "sharing" or (each.changes_predictions and each.finding.kind == "bug")
            for each in alignment.differences
        ):
            report.covered.append(
                f"{covered} Gradients were not, since the outputs are not the same."
            )
            return
        b.ask("set_weights", transfer(alignment.pairing, a.ask("get_weights"), b.own_weights))
        is_exact = self.forward_gap <= ROUND_OFF
        tolerance = gradients.TOLERANCE if is_exact else gradients.ROUGH_TOLERANCE
        report.findings += (found := gradients.compare(a, b, alignment, tolerance))
        self.is_same_network = is_exact and not found
        how = ", with the same dropout masks" * bool(alignment.masks[0])
        how += "" if is_exact else f", though only to {tolerance:.0%}, since the outputs differ"
        report.covered.append(f"{covered} So were the gradients of the paired weights{how}.")

    def _keep_only_settings(self, alignment: Alignment) -> None:
        """With random augmentation or stochastic depth, no values of the models can be compared."""
        topics = ("dropout", "batch_statistics")
        alignment.differences = [each for each in alignment.differences if each.topic in topics]
        if not all(alignment.is_random) and not any(self.alignment.is_random):
            side = self.a if alignment.is_random[0] else self.b
            cause = f"Only {side.name} draws random numbers in training, apart from dropout's."
            fix = "Give both models the same augmentation, stochastic depth or noise."
            finding = Finding("forward", None, cause, "bug", fix)
            alignment.differences.append(Difference("randomness", finding))


def _randomize(side: Side, seed: int) -> None:
    side.own_weights = side.ask("get_weights")
    side.call(tracing.randomize, side.batches[0], seed)
