"""Taking two models through the stages of a comparison."""

from functools import partial

from lockstep.check.graph.links import OutputPair, transfer
from lockstep.check.ports import gradients, inputs, norms, tracing, weights
from lockstep.check.ports.batches import InputOptions, supply
from lockstep.check.ports.difference import merge_repeats
from lockstep.check.ports.predictions import TOLERANCE, prediction_gap, usable_batches
from lockstep.check.ports.tracing import Alignment
from lockstep.check.report import Finding, Report
from lockstep.check.side import Side, in_parallel
from lockstep.core.text import join_truncated, pluralize

ACTIVATION_NAMES = {"exp": "exp to log-probabilities"}
MAX_FORWARD_GAP = 1e-2  # Beyond this, gradients differ too much for a comparison to say anything.


class Comparison:
    """Each method is a stage. It adds what it finds, and what it covered, to the report."""

    def __init__(self, a: Side, b: Side, report: Report) -> None:
        self.a, self.b, self.report = a, b, report
        self.forward_gap = float("inf")  # with random weights, and with A's eps in B
        self.is_same_network = False

    def architecture(self, options: InputOptions) -> None:
        """Stage 1: give both models the same random weights, and compare every operation."""
        a, b = self.a, self.b
        supplier, self.origin = supply([a, b], options)
        other = b if supplier is a else a
        arrangements = other.call(inputs.arrangements, supplier.batches, False)
        other.batches = arrangements[0]
        in_parallel(*(partial(_randomize, side, seed) for seed, side in enumerate((a, b))))
        tried = []
        for other.batches in arrangements:
            tried.append((self._align(training=False), other.batches))
            if tried[-1][0].cost < 1 or tried[-1][0].is_input_found:
                break
        self.alignment, other.batches = min(tried, key=lambda pair: pair[0].cost)
        self.report.rows = self.alignment.rows
        self.report.notes += self.alignment.notes
        self._report(self.alignment, training=False)

        shapes = " and ".join(str(x.shape) for x in a.batches[0])
        links = self.alignment.pairing.links
        count = sum(link.b[0].view.size for link in links)
        self.report.covered.append(
            f"Architecture: {pluralize(self.alignment.layer_count, 'layer')} and "
            f"{pluralize(count, 'weight')} were paired and given random values. Every operation "
            f"was compared on a batch {self.origin}, of shape {shapes}."
        )
        self._confirm_by_predicting()

    def _align(self, training: bool) -> Alignment:
        a, b = self.a, self.b
        graph = a.call(tracing.trace_portably, a.batches[0], training, a.name)
        return b.call(tracing.align_with, graph, b.batches[0], training, b.name)

    def _report(self, alignment: Alignment, training: bool) -> None:
        """In training mode, add only what predicting has not shown."""
        findings = [each.finding for each in alignment.differences if each.topic != "unpaired"]
        unpaired = [
            each.finding.cause or "" for each in alignment.differences if each.topic == "unpaired"
        ]
        self.report.not_checked += [
            part for part in unpaired if part not in self.report.not_checked
        ]
        findings += filter(
            None, (self._output_activation(pair, alignment) for pair in alignment.pairing.outputs)
        )
        if training:
            known = [each.finding for each in self.alignment.differences]
            places = {(each.layer, each.cause) for each in [*known, *self.report.findings]}
            findings = [each for each in findings if (each.layer, each.cause) not in places]
        self.report.findings += merge_repeats(findings)

    def _output_activation(self, pair: OutputPair, alignment: Alignment) -> Finding | None:
        """A model may leave its last activation to its loss. The training stage checks that loss."""
        if not (name := pair.activation_of_a or pair.activation_of_b):
            return None
        name = ACTIVATION_NAMES.get(name, name)
        having, lacking = (self.a, self.b) if pair.activation_of_a else (self.b, self.a)
        if lacking.can_train:
            note = (
                f"Only {having.name} applies {name} at its end, so outputs were compared after it."
            )
            self.report.covered += [note] * (note not in self.report.covered)
            return None
        cause = f"Only {having.name} applies {name} at its end."
        fix = f"In {self.b.name}, {'add' if lacking is self.b else 'remove'} it."
        if lacking.framework == "torch":
            fix += (
                " If PyTorch's loss applies it, return that loss from build() or define predict()."
            )
        return Finding("forward", pair.layer, cause, "bug", fix, pair.place)

    def _confirm_by_predicting(self) -> None:
        """Run both models as they are. That catches whatever tracing may have missed."""
        a, b, alignment = self.a, self.b, self.alignment
        b.ask("set_weights", transfer(alignment.pairing.links, a.ask("get_weights"), b.own_weights))
        changes_numbers = [each for each in alignment.differences if each.changes_predictions]
        if any(
            each.topic != "eps" and each.finding.kind == "bug" and each.finding.cause
            for each in changes_numbers
        ):
            return
        self._set_eps(0)
        batches = usable_batches(a)[:2]
        self.forward_gap = prediction_gap(a, b, alignment.pairing.outputs, batches)
        if self.forward_gap > TOLERANCE and all(each.topic == "eps" for each in changes_numbers):
            text = (
                "Each operation agrees by itself, but the whole models' predictions differ by "
                f"{self.forward_gap:.2g} of their size. Look for randomness, or for state that "
                "one call leaves for the next."
            )
            self.report.findings.append(Finding("forward", None, None, "bug", text))

    def _set_eps(self, side: int) -> None:
        """Give B's norms the eps of A (0), so that later stages see past it, or their own (1)."""
        for pair in self.alignment.partners:
            if pair[1].family == "norm" and (weight := pair[1].main_weight):
                if pair[0].settings["eps"] != pair[1].settings["eps"]:
                    self.b.ask("set_eps", weight.variable, pair[side].settings["eps"])

    def own_weights(self, required: bool) -> None:
        """Stage 2: if B holds A's weights, check their places and the predictions."""
        a, b, links = self.a, self.b, self.alignment.pairing.links
        if not weights.holds_copy(links, a.own_weights, b.own_weights):
            self.report.covered.append("Weights: none were transferred. Each model has its own.")
            if required:
                cause = f"{b.name} doesn't hold the weights of {a.name}."
                fix = "Load them in build(), or let convert copy them."
                self.report.findings.append(Finding("forward", None, cause, "bug", fix))
            return
        random_weights = [side.ask("get_weights") for side in (a, b)]
        gap = self.gap_with(b.own_weights)
        found = list(weights.misplaced(links, a.own_weights, b.own_weights, [a.name, b.name]))
        if gap > TOLERANCE or self.forward_gap > TOLERANCE:
            self.report.findings += merge_repeats(found)
        if gap > TOLERANCE and not (self.report.findings or self.report.not_checked):
            text = f"With their own weights, the models' predictions differ by {gap:.2g} of their size."
            self.report.findings.append(Finding("forward", None, None, "bug", text))
        self.report.covered.append(
            f"Weights: {b.name} holds values of {a.name}, and the place of each was checked. With "
            f"them, the predictions differ by {gap:.2g} of the largest."
        )
        for side, values in zip((a, b), random_weights, strict=True):
            side.ask("set_weights", values)
        self._set_eps(0)

    def gap_with(self, weights_of_b: "weights.Weights") -> float:
        """Return the gap between A as its file built it, and B with these weights."""
        a, b = self.a, self.b
        self._set_eps(1)
        in_parallel(
            partial(a.ask, "set_weights", a.own_weights),
            partial(b.ask, "set_weights", weights_of_b),
        )
        return prediction_gap(a, b, self.alignment.pairing.outputs, usable_batches(a))

    def gradients(self) -> None:
        """Stage 3: compare the models in training mode, and then their gradients."""
        a, b, report = self.a, self.b, self.report
        self.training_alignment = alignment = self._align(training=True)
        self._report(alignment, training=True)
        links = alignment.pairing.links
        found = list(gradients.frozen_weights(a, b, links))
        if alignment.norms:
            updates = in_parallel(
                *(
                    partial(s.call, norms.measure, s.batches[0], alignment.norms, at)
                    for at, s in enumerate((a, b))
                )
            )
            found += norms.findings(
                alignment.norms, updates, [a.name, b.name], [a.framework, b.framework]
            )
        report.findings += merge_repeats(found)
        covered = "Training mode: dropout, running statistics and frozen layers were compared."

        changes = [each for each in alignment.differences if each.changes_predictions]
        is_close = self.forward_gap < MAX_FORWARD_GAP and all(
            each.topic == "eps" or each.finding.kind == "convention" for each in changes
        )
        if not is_close:
            report.covered.append(f"{covered} Gradients were not, since the outputs differ.")
            return
        b.ask("set_weights", transfer(links, a.ask("get_weights"), b.own_weights))
        of_gradients = gradients.compare(a, b, alignment, self.forward_gap)
        report.findings += of_gradients
        self.is_same_network = self.forward_gap <= TOLERANCE and not of_gradients
        masks = " with the same dropout masks" * bool(alignment.masks[0])
        roughly = (
            "" if self.forward_gap <= TOLERANCE else " roughly, since the outputs differ a little"
        )
        report.covered.append(
            f"{covered} So was the gradient of every paired weight{masks}{roughly}."
        )

    def note_unused_weights(self) -> None:
        """Name the parameters that no output depends on."""
        for at, side in enumerate((self.a, self.b)):
            used = self.alignment.used_variables[at]
            if unused := [name for name in side.ask("trainable") if name not in used]:
                self.report.notes.append(
                    f"No prediction of {side.name} uses {join_truncated(unused)}."
                )


def _randomize(side: Side, seed: int) -> None:
    side.own_weights = side.ask("get_weights")
    side.call(tracing.randomize, side.batches[0], seed)
