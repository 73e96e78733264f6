"""Correct ports that are easy to mistake for wrong ones, with a pattern for each finding."""

from networks.built import in_keras, in_torch

from ports.unusual_parts import (
    CHANNELS_FIRST,
    IMAGE,
    PADDED,
    RANDOM_FLIP,
    ROW,
    SEQUENCE,
    SPATIAL_DROPOUT,
    TOKENS,
    TWO_BIASES,
    inputs,
    keras_chain,
    keras_model,
    torch_chain,
    torch_model,
)

FEATURES = inputs(
    "{'size': rng.normal(size=(8, 4)).astype('float32'), 'city': rng.integers(0, 5, 8)}"
)

CORRECT = {
    "dropout of whole channels": (
        SPATIAL_DROPOUT,
        torch_chain(CHANNELS_FIRST, "Conv2d(3, 4, 3), Dropout2d(0.3), Conv2d(4, 2, 3)"),
        [],
    ),
    "a fused key and value with a dense layer's shape": (
        keras_model(
            SEQUENCE,
            "memory = Dense(6)(Dense(12, 'relu')(x))",
            "Dense(12)(MultiHeadAttention(2, 3)(x, memory))",
        ),
        torch_model(
            SEQUENCE,
            "encoder=Sequential(Linear(6, 12), ReLU(), Linear(12, 6)), "
            "attention=MultiheadAttention(6, 2, batch_first=True), last=Linear(6, 12)",
            "memory = self.encoder(x)",
            "self.last(self.attention(x, memory, memory)[0])",
        ),
        [],
    ),
    "dropout in attention": (
        keras_model(SEQUENCE, "MultiHeadAttention(2, 3, dropout=0.1)(x, x)"),
        torch_model(
            SEQUENCE,
            "attention=MultiheadAttention(6, 2, dropout=0.1, batch_first=True)",
            "self.attention(x, x, x, need_weights=False)[0]",
        ),
        [],
    ),
    "a batch sorted by length": (
        keras_chain(TOKENS, "Embedding(9, 3, mask_zero=True), GRU(4), Dense(2)") + PADDED,
        torch_model(
            None,
            "table=Embedding(9, 3), gru=GRU(3, 4), last=Linear(4, 2)",
            "lengths, order = (x != 0).sum(1).sort(descending=True)",
            "packed = utils.rnn.pack_padded_sequence(self.table(x[order]), lengths, True)",
            "self.last(self.gru(packed)[1][0][order.argsort()])",
        )
        + PADDED,
        [],
    ),
    "a dense layer for each head": (
        keras_model(SEQUENCE, "MultiHeadAttention(2, 4, use_bias=False)(x, x)"),
        torch_model(
            SEQUENCE,
            "heads=ModuleList(ModuleDict({name: Linear(6, 4, False) for name in "
            "('key', 'query', 'value')}) for _ in range(2)), last=Linear(8, 6, False)",
            "heads = [(h.query(x) @ h.key(x).mT / 2).softmax(-1) @ h.value(x) for h in self.heads]",
            "self.last(torch.cat(heads, -1))",
        ),
        [],
    ),
    "a decoder run one token at a time": (
        keras_model(
            "[Input((5, 6)), Input((3, 2))]",
            "_, h, c = LSTM(4, return_state=True)(x[0])",
            "Dense(2)(LSTM(4, return_sequences=True)(x[1], initial_state=[h, c]))",
        ),
        torch_model(
            None,
            "encoder=LSTM(6, 4), decoder=LSTM(2, 4), last=Linear(4, 2)",
            "state, outputs = self.encoder(source.transpose(0, 1))[1], []",
            "for token in target.unbind(1):",
            "    output, state = self.decoder(token[None], state)",
            "    outputs.append(self.last(output[0]))",
            "torch.stack(outputs, 1)",
            arguments="source, target",
        ),
        [TWO_BIASES],
    ),
    "sparse and dense experts": (
        keras_model(
            ROW,
            "gate = Dense(3, 'softmax')(x)",
            "gate = gate * ops.cast(gate > ops.min(gate, -1, keepdims=True), 'float32')",
            "ops.sum(ops.stack([Dense(4)(x) for _ in range(3)], 1) * gate[..., None], 1)",
        ),
        torch_model(
            ROW,
            "gate=Linear(4, 3), experts=ModuleList(Linear(4, 4) for _ in range(3))",
            "weights, chosen = self.gate(x).softmax(-1).topk(2)",
            "total = torch.zeros_like(x)",
            "for at, expert in enumerate(self.experts):",
            "    rows, ranks = torch.where(chosen == at)",
            "    total[rows] += weights[rows, ranks, None] * expert(x[rows])",
            "total",
        ),
        [],
    ),
    "a loop over LSTMCell": (
        keras_chain(SEQUENCE, "LSTM(4), Dense(2)"),
        torch_model(
            SEQUENCE,
            "cell=LSTMCell(6, 4), last=Linear(4, 2)",
            "h = c = torch.zeros(len(x), 4)",
            "for token in x.unbind(1): h, c = self.cell(token, (h, c))",
            "self.last(h)",
        ),
        [TWO_BIASES],
    ),
    "PixelShuffle": (
        keras_chain(IMAGE, "Conv2D(12, 3), Lambda(lambda x: tf.nn.depth_to_space(x, 2))"),
        torch_chain(CHANNELS_FIRST, "Conv2d(3, 12, 3), PixelShuffle(2)"),
        [],
    ),
    "PixelShuffle of equal numbers, between two layers": (
        keras_chain(
            IMAGE,
            "Conv2D(18, 3, activation='relu'), Lambda(lambda x: tf.nn.depth_to_space(x, 3)), "
            "Conv2D(2, 3)",
        ),
        torch_chain(CHANNELS_FIRST, "Conv2d(3, 18, 3), ReLU(), PixelShuffle(3), Conv2d(2, 2, 3)"),
        [],
    ),
    "PixelUnshuffle": (
        keras_chain(IMAGE, "Lambda(lambda x: tf.nn.space_to_depth(x, 2)), Conv2D(3, 2)"),
        torch_chain(CHANNELS_FIRST, "PixelUnshuffle(2), Conv2d(12, 3, 2)"),
        [],
    ),
    "a dense layer reshaped into an image": (
        keras_chain(ROW, "Dense(60, 'relu'), Reshape((4, 5, 3)), Conv2D(2, 3)"),
        torch_chain(ROW, "Linear(4, 60), ReLU(), Unflatten(1, (3, 4, 5)), Conv2d(3, 2, 3)"),
        [],
    ),
    "a logarithm of random inputs": (
        keras_chain(ROW, "Lambda(tf.math.log1p), Dense(2)"),
        torch_model(None, "last=Linear(4, 2)", "self.last(torch.log(1 + x))"),
        [],
    ),
    "a spectrogram": (
        keras_chain((64,), "Lambda(lambda x: tf.abs(tf.signal.stft(x, 16, 8))), Conv1D(2, 3)"),
        torch_model(
            (64,),
            "conv=Conv1d(9, 2, 3)",
            "window = torch.hann_window(16)",
            "self.conv(x.stft(16, 8, window=window, center=False, return_complex=True).abs())",
        ),
        [],
    ),
    "inputs in a dict": (
        keras_model(
            "{'size': Input((4,), name='size'), 'city': Input((), dtype='int32', name='city')}",
            "Dense(2)(Concatenate()([x['size'], Embedding(5, 3)(x['city'])]))",
        )
        + FEATURES,
        torch_model(
            None,
            "table=Embedding(5, 3), last=Linear(7, 2)",
            "self.last(torch.cat([self.table(x['city']), x['size']], 1))",
        )
        + FEATURES,
        [],
    ),
    "lazy modules": (
        keras_chain(IMAGE, "Conv2D(4, 3), Flatten(), Dense(2)"),
        torch_chain(CHANNELS_FIRST, "LazyConv2d(4, 3), Flatten(), LazyLinear(2)"),
        [],
    ),
    "frozen, and left out of the optimizer": (
        in_keras("Dense(5, 'tanh', trainable=False), Dense(1)"),
        in_torch("Linear(4, 5), Tanh(), Linear(5, 1)", "SGD(module[2].parameters(), 0.1)"),
        [],
    ),
}

RANDOM_FLIPS = (
    RANDOM_FLIP,
    torch_model(
        CHANNELS_FIRST,
        "conv=Conv2d(3, 4, 3)",
        "if self.training: x = torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3), x)",
        "self.conv(x)",
    ),
)

# Correct ports too, whose weights can't be paired, each with the reason that is given.
NOT_CHECKED = {
    "weight_norm": (
        keras_chain(ROW, "Dense(5, 'tanh'), Dense(2)"),
        torch_chain(ROW, "utils.weight_norm(Linear(4, 5)), Tanh(), Linear(5, 2)"),
        "weight_norm",
    ),
    "a hand-written recurrent loop": (
        keras_chain(SEQUENCE, "SimpleRNN(4), Dense(2)"),
        torch_model(
            SEQUENCE,
            "cell=Linear(10, 4), last=Linear(4, 2)",
            "h = torch.zeros(len(x), 4)",
            "for token in x.unbind(1): h = self.cell(torch.cat([token, h], 1)).tanh()",
            "self.last(h)",
        ),
        "could not be paired",
    ),
}
