"""An encoder, a decoder and a search: every model that writes its answer one token at a time."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from medcap.contracts import Evidence, Prediction, Task
from medcap.errors import MedcapError, check_range
from medcap.features.examples import Examples
from medcap.features.pixels import Picture
from medcap.inference.predictor import Predictor
from medcap.models import Decoded, Decoder, Encoder, Features
from medcap.search import Hypothesis, Search
from medcap.text import Codec


class SequencePredictor(Predictor):
    """A model that writes concepts or a caption one token at a time, with an encoder, a decoder and a search.

    `set_loss` weighs an auxiliary loss for concepts in random order. None is 1 for those, and otherwise 0.
    """

    encoder: Encoder

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        codec: Codec,
        decoder: Decoder,
        search: Search,
        set_loss: float | None = None,
    ) -> None:
        super().__init__(task, encoder)
        if not isinstance(decoder, Decoder):
            raise MedcapError(
                "This model needs a sequence decoder, such as decoder=attention or decoder=lstm."
            )
        check_range("model.set_loss", set_loss, 0, 1000)
        if set_loss and not codec.shuffles:
            raise MedcapError("model.set_loss is for task=concepts with codec.order=random. Leave it out.")
        self.set_loss = float(codec.shuffles) if set_loss is None else set_loss
        search.adapt(codec)
        self.codec, self.decoder, self.search = codec, decoder, search
        self.kinds = decoder.kinds

    def fit(self, train: Examples, val: Examples) -> None:
        super().fit(train, val)
        targets = (target for truth in train.truths(self.task) for target in self.codec.targets(truth))
        self.decoder.fit([*target, self.codec.end] for target in targets)

    def prepared(self, features: Features) -> Features:
        """The features as the decoder takes them. Call it before giving them to a search."""
        return features

    def teacher_forced(self, features: Features, tokens: Tensor, lengths: Tensor) -> tuple[Decoded, Tensor]:
        """Decode padded `tokens` [B, T], and give the targets [B, T + 1] too, each with END after its last token."""
        inputs = torch.nn.functional.pad(tokens, (1, 0), value=self.codec.start)
        targets = torch.nn.functional.pad(tokens, (0, 1)).scatter(1, lengths[:, None], self.codec.end)
        return self.decoder(features, inputs, lengths + 1), targets

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        return self.present(features, self.search(self.decoder, features, self.codec), explain=explain)

    def present(self, features: Features, found: list[Hypothesis], *, explain: bool) -> list[Prediction]:
        """Predictions from a search's results."""
        predictions = [self._prediction(hypothesis) for hypothesis in found]
        if explain and self.decoder.attends:
            pairs = zip(predictions, self._evidence(features, found), strict=True)
            predictions = [replace(prediction, evidence=evidence) for prediction, evidence in pairs]
        return predictions

    def evidence_for(self, image: Picture, label: str) -> Evidence:
        """The attention at the step that wrote the concept, or else at the step that came closest to writing it."""
        if not (self.decoder.attends and label in self.known_labels()):
            return super().evidence_for(image, label)
        features = self.prepared(self.needs()[0].encode([image]))
        (found,) = self.search(self.decoder, features, self.codec)
        token = next(at for at in range(len(self.codec)) if self.codec.token(at) == label)
        if token not in found.tokens:
            written = torch.tensor([found.tokens], dtype=torch.long, device=self.encoder.mean.device)
            decoded, _ = self.teacher_forced(features, written, written.new_tensor([len(found.tokens)]))
            step = int(decoded.logits.log_softmax(1)[:, token].argmax())
            found = found._replace(tokens=[*found.tokens[:step], token])
        return next(one for one in self._evidence(features, [found])[0] if one.token == label)

    def _prediction(self, hypothesis: Hypothesis) -> Prediction:
        answer = self.codec.decode(hypothesis.tokens)
        if isinstance(answer, str):
            return Prediction(caption=answer)
        confidences: dict[str, float] = {}
        for token, confidence in zip(*hypothesis, strict=True):
            confidences.setdefault(self.codec.token(token), confidence)
        return Prediction(concepts=answer, confidences=confidences)

    def _evidence(self, features: Features, found: list[Hypothesis]) -> list[tuple[Evidence, ...]]:
        """Get the attention maps by decoding the chosen tokens again, so that no search has to carry maps along."""
        device = self.encoder.mean.device
        rows = [torch.tensor(hypothesis.tokens, dtype=torch.long, device=device) for hypothesis in found]
        lengths = torch.tensor([len(row) for row in rows], device=device)
        decoded, _ = self.teacher_forced(features, pad_sequence(rows, batch_first=True), lengths)
        assert decoded.attention is not None
        maps = decoded.attention.unflatten(-1, self.encoder.spec.grid).cpu().numpy()
        gates = None if decoded.gate is None else decoded.gate.tolist()
        box, in_square = self.encoder.framing.box, not self.encoder.framing.stretch
        evidence: list[list[Evidence]] = [[] for _ in found]
        for image, (tokens, _) in enumerate(found):
            for step, token in enumerate(tokens):
                if token not in tokens[:step] or not self.targets.main.is_labels:
                    heatmap, gate = maps[image, step].copy(), gates[image][step] if gates else None
                    evidence[image].append(Evidence(self.codec.token(token), heatmap, box, gate, in_square))
        return list(map(tuple, evidence))
