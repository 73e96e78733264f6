"""Wrong ports whose bug is easy to miss or to misname, with a pattern for each finding."""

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
    keras_call,
    keras_chain,
    keras_model,
    normal,
    torch_call,
    torch_chain,
    torch_model,
)

PLAIN_LSTM = torch_model(SEQUENCE, "lstm=LSTM(6, 4, batch_first=True)", "self.lstm(x)[0][:, -1]")

BUGS = {
    "dropout of channels and of single values": (
        SPATIAL_DROPOUT,
        torch_chain(CHANNELS_FIRST, "Conv2d(3, 4, 3), Dropout(0.3), Conv2d(4, 2, 3)"),
        ["whole channels in in_keras.py"],
    ),
    "swapped keys": (
        keras_model(ROW, "{'age': Dense(1, 'relu')(x), 'member': Dense(1, 'sigmoid')(x)}"),
        torch_model(
            ROW,
            "first=Linear(4, 1), second=Linear(4, 1)",
            "{'member': self.first(x).relu(), 'age': self.second(x).sigmoid()}",
        ),
        ["another order: output '(age|member)'"],
    ),
    "swapped outputs": (
        keras_model(
            ROW,
            "mean, log_scale = Dense(3)(x), Dense(3)(x)",
            "[Dense(4)(mean + ops.exp(log_scale)), mean, log_scale]",
        ),
        torch_model(
            ROW,
            "mean=Linear(4, 3), log_scale=Linear(4, 3), last=Linear(3, 4)",
            "mean, log_scale = self.mean(x), self.log_scale(x)",
            "self.last(mean + log_scale.exp()), log_scale, mean",
        ),
        ["another order: output 3 .* is output 2"],
    ),
    "ReLU6 and ReLU": (
        keras_chain(ROW, "Dense(5), ReLU(6.0), Dense(2)"),
        torch_call("x.relu()"),
        ["applies relu6"],
    ),
    "a missing clip": (
        keras_chain(ROW, "Lambda(lambda x: tf.clip_by_value(x, -5, 5)), Dense(2)"),
        torch_chain(None, "Linear(4, 2)"),
        ["clipping to between -5 and 5"],
    ),
    "max_norm": (
        keras_chain(TOKENS, "Embedding(9, 8), Dense(2)") + PADDED,
        torch_chain(None, "Embedding(9, 8, max_norm=1.0), Linear(8, 2)") + PADDED,
        ["embedding's max_norm"],
    ),
    "view for transpose": (
        keras_chain(SEQUENCE, "Conv1D(4, 3), GlobalAveragePooling1D()") + normal(SEQUENCE),
        torch_model(SEQUENCE, "conv=Conv1d(6, 4, 3)", "self.conv(x.view(-1, 6, 5)).mean(2)"),
        ["A view or a reshape moves no axis"],
    ),
    "an LSTM's dropout": (
        keras_chain(SEQUENCE, "LSTM(4, dropout=0.3)"),
        PLAIN_LSTM,
        ["keras.py has a dropout of 0.3 here", TWO_BIASES],
    ),
    "an LSTM's recurrent_dropout": (
        keras_chain(SEQUENCE, "LSTM(4, recurrent_dropout=0.3)"),
        PLAIN_LSTM,
        ["dropout on the recurrent state", TWO_BIASES],
    ),
    "swapped initial states": (
        keras_model(
            SEQUENCE,
            "_, h, c = LSTM(4, return_state=True)(x)",
            "LSTM(4, return_sequences=True)(x, initial_state=[h, c])",
        ),
        torch_model(
            SEQUENCE,
            "encoder=LSTM(6, 4, batch_first=True), decoder=LSTM(6, 4, batch_first=True)",
            "h, c = self.encoder(x)[1]",
            "self.decoder(x, (c, h))[0]",
        ),
        ["starts from another state", TWO_BIASES],
    ),
    "one PReLU slope for all channels": (
        keras_chain(IMAGE, "Conv2D(4, 3), PReLU(shared_axes=[1, 2]), Conv2D(2, 3)"),
        torch_chain(CHANNELS_FIRST, "Conv2d(3, 4, 3), PReLU(), Conv2d(4, 2, 3)"),
        [r"torch.py has a parameter of shape \(1,\)"],
    ),
    "noise of another size": (
        keras_chain(ROW, "Dense(5), GaussianNoise(0.1), Dense(2)"),
        torch_call("x + 0.3 * torch.randn_like(x) if self.training else x"),
        ["torch.py applies normal noise with a standard deviation of 0.3"],
    ),
    "reflect padding after a concatenation in another order": (
        keras_model(
            IMAGE,
            "x = Concatenate()([x, Conv2D(3, 1, activation='relu')(x)])",
            "Conv2D(2, 3, padding='same')(x)",
        ),
        torch_model(
            CHANNELS_FIRST,
            "first=Conv2d(3, 3, 1), last=Conv2d(6, 2, 3, padding=1, padding_mode='reflect')",
            "self.last(torch.cat([self.first(x).relu(), x], 1))",
        ),
        ["padding is .*mode reflect"],
    ),
    "max and mean pooling": (
        keras_chain(SEQUENCE, "Dense(4), GlobalMaxPooling1D(), Dense(2)"),
        torch_model(
            SEQUENCE, "first=Linear(6, 4), last=Linear(4, 2)", "self.last(self.first(x).mean(1))"
        ),
        ["keras.py applies the maximum over positions"],
    ),
    "different position tables": (
        keras_model(
            SEQUENCE,
            "angles = np.arange(5.0)[:, None] / [1, 10]",
            "Dense(2)(Dense(4)(x) + np.hstack([np.sin(angles), np.cos(angles)]).astype('float32'))",
        ),
        torch_model(
            SEQUENCE,
            "first=Linear(6, 4), last=Linear(4, 2)",
            "angles = torch.arange(5.0)[:, None] / torch.tensor([1, 100])",
            "self.last(self.first(x) + torch.hstack([angles.sin(), angles.cos()]))",
        ),
        ["add different tables"],
    ),
    "antialiased resizing": (
        keras_chain(IMAGE, "Resizing(4, 5), Conv2D(2, 3)"),
        torch_model(
            CHANNELS_FIRST,
            "conv=Conv2d(3, 2, 3)",
            "self.conv(F.interpolate(x, (4, 5), mode='bilinear', antialias=True))",
        ),
        ["^None .*interpolate"],  # no cause, but the operations are named
    ),
    "random flips on one side": (
        RANDOM_FLIP,
        torch_chain(CHANNELS_FIRST, "Conv2d(3, 4, 3)"),
        ["Only in_keras.py draws random numbers in training"],
    ),
    "a dropout made in call()": (
        keras_call("Dropout(0.3)(x, training=training)"),
        torch_call("x"),
        ["keras.py has a dropout of 0.3 here"],
    ),
    "a dropout made in forward()": (
        keras_chain(ROW, "Dense(5), Dropout(0.3), Dense(2)"),
        torch_call("Dropout(0.3)(x)"),
        ["Dropout stays in training mode when in_torch.py predicts"],
    ),
}
