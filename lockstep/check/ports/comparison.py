"""What the stages of a comparison share: the two models, their pairing, and the report."""

from functools import partial

from lockstep.check.frameworks.wording import POSSESSIVES
from lockstep.check.graph.links import OutputPair, Pairing, transfer
from lockstep.check.graph.views import Weights
from lockstep.check.ports import tracing
from lockstep.check.ports.matching.difference import Difference, merge_repeats
from lockstep.check.ports.tracing import Alignment
from lockstep.check.report import Finding, Report
from lockstep.check.side import Side, in_parallel


class Comparison:
    alignment: Alignment  # of the models as they predict
    training_alignment: Alignment

    def __init__(self, a: Side, b: Side, report: Report) -> None:
        self.a, self.b, self.report = a, b, report
        self.forward_gap = float("inf")  # with random weights, and with A's eps in B
        self.is_same_network = False  # Both the outputs and the gradients agree.
        report.names = (a.name, b.name)

    def copy_weights(self, pairing: Pairing) -> None:
        """Give B the weights that A has now."""
        self.b.ask("set_weights", transfer(pairing, self.a.ask("get_weights"), self.b.own_weights))

    def align(self, training: bool) -> Alignment:
        """Trace both models in one of their modes, and pair their layers."""
        a, b = self.a, self.b
        graph, _ = in_parallel(
            partial(a.call, tracing.trace_portably, a.batches[0], training, a.name),
            partial(b.call, tracing.trace_and_keep, b.batches[0], training, b.name),
        )
        return b.call(tracing.align_with, graph, training)

    def use_eps_of(self, side: Side) -> None:
        """Give B's norms the eps of A, so that the later stages see past that, or their own."""
        for variable, (of_a, of_b) in self.alignment.eps.items():
            self.b.ask("set_eps", variable, of_a if side is self.a else of_b)

    def report_differences(self, alignment: Alignment, known: list[Difference]) -> None:
        """Report an alignment's differences, except where an earlier one has shown them."""
        for pair in alignment.pairing.outputs:
            if finding := self._output_activation(pair):
                alignment.differences.append(Difference("output", finding))
        seen = {(each.topic, each.finding.layer) for each in known}
        seen |= {("surplus", layer) for layer in self._idle_surplus(alignment)}
        findings = []
        for topic, finding, *_ in alignment.differences:
            if not topic.startswith("unpaired"):
                findings += [finding] * ((topic, finding.layer) not in seen)
            elif topic not in {each.topic for each in known}:
                self.report.not_checked.append(finding.cause or "")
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
        if lacking.framework in ("torch", "flax"):
            whose = POSSESSIVES[lacking.framework]
            fix += f" If it is left to {whose} loss, return that from build(), or add predict()."
        return Finding("forward", pair.layer, cause, "bug", fix, pair.place)

    def use_weights(self, weights_of_b: Weights) -> None:
        """Put both models back as their files built them, but with these weights in B."""
        self.use_eps_of(self.b)
        self.a.ask("set_weights", self.a.own_weights)
        self.b.ask("set_weights", weights_of_b)
