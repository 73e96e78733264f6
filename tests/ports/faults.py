"""Faults to plant in the correct pairs, each with its right place and cause."""

from ports.planting import KERAS, TORCH, Fault, plant

FAULTS: dict[str, Fault] = {
    # Padding, pooling and resizing
    "symmetric_padding_with_stride": Fault(
        "strided_cnn",
        TORCH,
        [
            ("nn.ZeroPad2d((0, 1, 0, 1))", "nn.Identity()"),
            ("stride=2, bias=False", "stride=2, padding=1, bias=False"),
        ],
        ("1",),
        "padding",
        "bug",
    ),
    "even_kernel_padded_before": Fault(
        "strided_cnn", TORCH, [("(1, 2, 1, 2)", "(2, 1, 2, 1)")], ("2", "4", "5"), "padding", "bug"
    ),
    "symmetric_pool_padding": Fault(
        "strided_cnn", TORCH, [("ceil_mode=True", "padding=1")], ("5", "7", "9"), "padding", "bug"
    ),
    "keras_same_with_stride": Fault(
        "resnet",
        KERAS,
        [
            ("if size > 1:", "if size > 1 and strides == 1:"),
            ("strides=strides,", 'strides, "same" if strides > 1 else "valid",'),
        ],
        ("block2_a_conv",),
        "padding",
        "bug",
    ),
    "reflected_padding": Fault(
        "unet_bilinear",
        TORCH,
        [
            (
                "nn.Conv2d(5, 6, 3, padding=1)",
                'nn.Conv2d(5, 6, 3, padding=1, padding_mode="reflect")',
            )
        ],
        ("enc2",),
        "padding|reflect",
        "bug",
    ),
    "centred_padding_for_causal": Fault(
        "dilated_conv1d",
        KERAS,
        [('padding="causal"', 'padding="same"')],
        ("rate_1", "rate_2", "rate_4"),
        "padding|causal",
        "bug",
    ),
    "no_dilation": Fault(
        "dilated_conv1d",
        KERAS,
        [("dilation_rate=rate", "dilation_rate=min(rate, 2)")],
        ("rate_4",),
        "dilation",
        "bug",
    ),
    "average_counts_padding": Fault(
        "inception",
        TORCH,
        [(", count_include_pad=False", "")],
        ("stem", "pool", "branch_pool", "branch_pool.0"),
        "count_include_pad|padding",
        "convention",
    ),
    "ceil_mode": Fault(
        "volume_cnn",
        TORCH,
        [("nn.MaxPool3d(3, stride=2)", "nn.MaxPool3d(3, stride=2, ceil_mode=True)")],
        ("act1", "pool", "conv2"),
        "ceil",
        "bug",
    ),
    "max_pool_for_average": Fault(
        "lenet",
        KERAS,
        [("layers.AveragePooling2D", "layers.MaxPooling2D")],
        ("conv_b", "pool_b", "hidden"),
        "max|average",
        "bug",
    ),
    "align_corners": Fault(
        "unet_bilinear",
        TORCH,
        [("align_corners=False", "align_corners=True")],
        ("center", "up", "dec2"),
        "align.corners",
        "bug",
    ),
    "nearest_resize": Fault(
        "unet_bilinear",
        TORCH,
        [('e1.shape[2:], mode="bilinear"', "e1.shape[2:]")],
        ("dec2", "dec1"),
        "nearest|bilinear",
        "bug",
    ),
    "keras_nearest_resize": Fault(
        "unet_bilinear",
        KERAS,
        [('interpolation="bilinear", name="grow_middle"', 'name="grow_middle"')],
        ("bottom", "grow_middle", "up_middle"),
        "nearest|bilinear",
        "bug",
    ),
    "transposed_padding": Fault(
        "autoencoder",
        TORCH,
        [
            ("(4, 5, 3, stride=2)", "(4, 5, 3, stride=2, padding=1, output_padding=1)"),
            ("[:, :, :-1, :-1]", ""),
        ],
        ("deconv1", "deconv2"),
        "padding|crop",
        "bug",
    ),
    # Norms and training mode
    "batch_norm_eps": Fault(
        "strided_cnn", TORCH, [("eps=1e-3, ", "")], ("2",), "eps", "convention"
    ),
    "batch_norm_momentum": Fault(
        "strided_cnn", TORCH, [(", momentum=0.01", "")], ("2",), "momentum", "convention"
    ),
    "batch_norm_momentum_not_flipped": Fault(
        "two_heads", TORCH, [("momentum=0.01", "momentum=0.99")], ("bn",), "momentum", "bug"
    ),
    "keras_batch_norm_eps": Fault(
        "resnet",
        KERAS,
        [("epsilon=1e-5, ", "")],
        (
            "stem_bn",
            "block1_a_bn",
            "block1_b_bn",
            "block2_a_bn",
            "block2_b_bn",
            "block2_shortcut_bn",
        ),
        "eps",
        "convention",
    ),
    "keras_batch_norm_momentum": Fault(
        "resnet",
        KERAS,
        [("momentum=0.9, epsilon", "momentum=0.1, epsilon")],
        (
            "stem_bn",
            "block1_a_bn",
            "block1_b_bn",
            "block2_a_bn",
            "block2_b_bn",
            "block2_shortcut_bn",
        ),
        "momentum",
        "bug",
    ),
    "layer_norm_eps": Fault(
        "attention_block",
        TORCH,
        [("norm1 = nn.LayerNorm(16, eps=1e-3)", "norm1 = nn.LayerNorm(16)")],
        ("norm1",),
        "eps",
        "convention",
    ),
    "keras_layer_norm_eps": Fault(
        "cross_attention", KERAS, [("epsilon=1e-5, ", "")], ("norm",), "eps", "convention"
    ),
    "keras_group_norm_eps": Fault(
        "volume_cnn", KERAS, [("epsilon=1e-5, ", "")], ("group_norm",), "eps", "convention"
    ),
    "rms_norm_eps": Fault(
        "gated_rms_block",
        TORCH,
        [("norm2 = nn.RMSNorm(12, eps=1e-6)", "norm2 = nn.RMSNorm(12, eps=1e-2)")],
        ("norm2",),
        "eps",
        "bug",
    ),
    "group_count": Fault(
        "volume_cnn",
        TORCH,
        [("nn.GroupNorm(3, 6)", "nn.GroupNorm(2, 6)")],
        ("norm",),
        "group",
        "bug",
    ),
    "norm_axes": Fault(
        "written_attention",
        TORCH,
        [("x.mean(-1,", "x.mean((1, 2),"), ("x.var(-1,", "x.var((1, 2),")],
        ("embed", "ln", "attn.qkv"),
        "axis|axes|dim",
        "bug",
    ),
    "unbiased_variance": Fault(
        "written_attention",
        TORCH,
        [(", unbiased=False", "")],
        ("embed", "ln", "attn.qkv"),
        "biased",
        "bug",
    ),
    "dropout_left_on": Fault(
        "lenet",
        TORCH,
        [(", training=self.training", "")],
        ("fc1", "fc2"),
        "training|dropout",
        "bug",
    ),
    "keras_batch_norm_left_training": Fault(
        "two_heads",
        KERAS,
        [('name="trunk_norm")(x)', 'name="trunk_norm")(x, training=True)')],
        ("trunk_norm",),
        "training|batch.s statistics|batch statistics",
        "bug",
    ),
    "dropout_rate": Fault(
        "weighted_classes",
        KERAS,
        [("Dropout(0.2,", "Dropout(0.5,")],
        ("first", "dropout", "second"),
        "dropout",
        "bug",
    ),
    "missing_dropout": Fault(
        "weighted_classes",
        TORCH,
        [("nn.Dropout(0.2)", "nn.Identity()")],
        ("0", "2", "3"),
        "dropout",
        "bug",
    ),
    # Activations
    "gelu_tanh_for_erf": Fault(
        "attention_block",
        TORCH,
        [("nn.GELU()", 'nn.GELU(approximate="tanh")')],
        ("mlp", "mlp.0", "mlp.1", "mlp.2"),
        "gelu",
        "bug",
    ),
    "gelu_erf_for_tanh": Fault(
        "causal_decoder",
        TORCH,
        [('approximate="tanh"', "")],
        ("block", "block.fc1", "block.act", "block.fc2"),
        "gelu",
        "convention",
    ),
    "keras_ops_gelu": Fault(
        "vision_transformer",
        KERAS,
        [('activation="gelu"', "activation=ops.gelu")],
        ("widen", "narrow"),
        "gelu",
        "convention",
    ),
    "leaky_layer_slope": Fault(
        "strided_cnn",
        TORCH,
        [("nn.LeakyReLU(0.3)", "nn.LeakyReLU()")],
        ("2", "3", "5"),
        "slope",
        "convention",
    ),
    "leaky_function_slope": Fault(
        "two_heads",
        TORCH,
        [("self.fc(x)), 0.2)", "self.fc(x)))")],
        ("bn", "sigma", "mu"),
        "slope",
        "convention",
    ),
    "old_hard_sigmoid": Fault(
        "mobile_block",
        TORCH,
        [("F.hardsigmoid(gate)", "(0.2 * gate + 0.5).clamp(0, 1)")],
        ("se", "se.fc2", "sep.0"),
        "hard.?sigmoid",
        "bug",
    ),
    "keras_sigmoid_for_hard": Fault(
        "mobile_block",
        KERAS,
        [('"hard_sigmoid"', '"sigmoid"')],
        ("se_expand", "excite", "separable"),
        "sigmoid",
        "bug",
    ),
    "softmax_twice": Fault(
        "lenet",
        TORCH,
        [("return self.fc2(x)", "return self.fc2(x).softmax(dim=1)")],
        ("fc2",),
        "softmax",
        "bug",
    ),
    "softmax_on_one_side": Fault(
        "mobile_block",
        KERAS,
        [("Dense(4, name", 'Dense(4, activation="softmax", name')],
        ("logits",),
        "softmax",
        "bug",
    ),
    "missing_activation": Fault(
        "autoencoder",
        KERAS,
        [('Dense(36, activation="relu",', "Dense(36,")],
        ("decoder", "seed", "up_a"),
        "relu",
        "bug",
    ),
    # Recurrent layers
    "reset_before": Fault(
        "clipped_gru",
        KERAS,
        [("GRU(12,", "GRU(12, reset_after=False,")],
        ("recurrent",),
        "reset.after",
        "bug",
    ),
    "keras_gates_hard_sigmoid": Fault(
        "stacked_lstm",
        KERAS,
        [('LSTM(12, name="upper")', 'LSTM(12, recurrent_activation="hard_sigmoid", name="upper")')],
        ("upper",),
        "sigmoid|recurrent.activation",
        "bug",
    ),
    "two_lstm_biases": Fault(
        "stacked_lstm",
        TORCH,
        [("            bias.requires_grad = False\n", "")],
        ("lstm",),
        "bias",
        "convention",
    ),
    "no_batch_first": Fault(
        "stacked_lstm", TORCH, [(", batch_first=True", "")], ("lstm",), "batch.first", "bug"
    ),
    "rnn_nonlinearity": Fault(
        "time_major_rnn",
        TORCH,
        [(', nonlinearity="relu"', "")],
        ("rnn2",),
        "relu|tanh|nonlinearity",
        "bug",
    ),
    "bidirectional_last_step": Fault(
        "bidirectional_lstm",
        TORCH,
        [
            ("_, (hidden, _) =", "out, _ ="),
            ("torch.cat([hidden[-2], hidden[-1]], dim=1)", "out[:, -1]"),
        ],
        ("lstm", "fc"),
        "last|final",
        "bug",
    ),
    "padding_idx_for_mask_zero": Fault(
        "packed_gru",
        TORCH,
        [
            (
                (
                    "        x = pack_padded_sequence(x, (tokens != 0).sum(1), "
                    "batch_first=True, enforce_sorted=False)\n"
                ),
                "",
            )
        ],
        ("embedding", "gru"),
        "mask|pack",
        "bug",
    ),
    "keras_no_mask_zero": Fault(
        "packed_gru",
        KERAS,
        [("mask_zero=True, ", "")],
        ("words", "reader", "forward_gru", "backward_gru"),
        "mask|pack",
        "bug",
    ),
    # Attention
    "no_attention_scale": Fault(
        "written_attention",
        TORCH,
        [(" / math.sqrt(width // self.heads)", "")],
        ("attn", "attn.qkv", "attn.proj"),
        "scal",
        "bug",
    ),
    "keras_scale_by_width": Fault(
        "written_attention",
        KERAS,
        [("/ 2.0", "/ 12**0.5")],
        ("attention", "query", "key", "value", "merge"),
        "scal",
        "bug",
    ),
    "attention_softmax_axis": Fault(
        "gated_rms_block",
        TORCH,
        [("F.softmax(scores, dim=-1)", "F.softmax(scores, dim=-2)")],
        ("wq", "wk", "wv", "wo"),
        "softmax|axis",
        "bug",
    ),
    "inverted_mask": Fault(
        "text_encoder",
        TORCH,
        [("mask == 0", "mask == 1")],
        (
            "encoder",
            "encoder.layers.0",
            "encoder.layers.1",
            "encoder.layers.0.self_attn",
            "encoder.layers.1.self_attn",
        ),
        "mask",
        "bug",
    ),
    "keras_no_padding_mask": Fault(
        "text_encoder",
        KERAS,
        [("attention_mask=visible", 'attention_mask=visible if name == "first" else None')],
        ("second_attention",),
        "mask",
        "bug",
    ),
    "no_causal_mask": Fault(
        "causal_decoder",
        TORCH,
        [(", is_causal=True", "")],
        ("block", "block.qkv", "block.proj"),
        "causal",
        "bug",
    ),
    "keras_no_causal_mask": Fault(
        "gated_rms_block", KERAS, [(", use_causal_mask=True", "")], ("attention",), "causal", "bug"
    ),
    "head_count": Fault(
        "attention_block",
        TORCH,
        [("MultiheadAttention(16, 4,", "MultiheadAttention(16, 2,")],
        ("attn",),
        "head",
        "bug",
    ),
    "attention_no_batch_first": Fault(
        "attention_block", TORCH, [(", batch_first=True", "")], ("attn",), "batch.first", "bug"
    ),
    "norm_after_for_before": Fault(
        "vision_transformer",
        TORCH,
        [("norm_first=True", "norm_first=False")],
        ("block", "block.self_attn", "block.norm1", "block.norm2"),
        "norm.first|(pre|post).?norm|norm.*(before|after)",
        "bug",
    ),
    # Missing, extra, frozen and shared parts
    "missing_residual": Fault(
        "attention_block",
        TORCH,
        [("x + self.mlp(x)", "self.mlp(x)")],
        ("mlp", "mlp.2", "norm2"),
        "residual|skip|shortcut",
        "bug",
    ),
    "keras_missing_residual": Fault(
        "vision_transformer",
        KERAS,
        [('x + layers.Dense(16, name="narrow")', 'layers.Dense(16, name="narrow")')],
        ("narrow", "final_norm"),
        "residual|skip|shortcut",
        "bug",
    ),
    "extra_residual": Fault(
        "unet_bilinear",
        TORCH,
        [
            (
                "x = F.relu(self.center(self.pool(e2)))",
                "x = self.pool(e2)\n        x = x + F.relu(self.center(x))",
            )
        ],
        ("center", "dec2"),
        "residual|skip|shortcut",
        "bug",
    ),
    "missing_layer": Fault(
        "causal_decoder",
        TORCH,
        [("        self.ln = nn.LayerNorm(16)\n", ""), ("self.ln(self.block(x))", "self.block(x)")],
        ("block", "block.fc2", "lm_head"),
        "missing|lacks|no counterpart|only in",
        "bug",
    ),
    "extra_layer": Fault(
        "clipped_gru",
        KERAS,
        [
            (
                "    x = layers.Dense(10,",
                '    x = layers.Dense(12, name="spare")(x)\n    x = layers.Dense(10,',
            )
        ],
        ("spare",),
        "extra|no counterpart|only in",
        "bug",
    ),
    "missing_bias": Fault(
        "lenet",
        TORCH,
        [("nn.Conv2d(4, 6, 2)", "nn.Conv2d(4, 6, 2, bias=False)")],
        ("conv2",),
        "bias",
        "bug",
    ),
    "extra_bias": Fault(
        "gated_rms_block",
        KERAS,
        [('use_bias=False, name="narrow"', 'name="narrow"')],
        ("narrow",),
        "bias",
        "bug",
    ),
    "frozen_layer": Fault(
        "lenet",
        TORCH,
        [("    net = Net()\n", "    net = Net()\n    net.conv1.requires_grad_(False)\n")],
        ("conv1",),
        "frozen|freez|requires_grad|trainable",
        "bug",
    ),
    "keras_frozen_layer": Fault(
        "attention_block",
        KERAS,
        [('name="widen"', 'trainable=False, name="widen"')],
        ("widen",),
        "frozen|freez|requires_grad|trainable",
        "bug",
    ),
    "layer_not_frozen": Fault(
        "two_heads",
        TORCH,
        [("        self.items.weight.requires_grad_(False)\n", "")],
        ("items",),
        "frozen|freez|requires_grad|trainable",
        "bug",
    ),
    "detached_skip": Fault(
        "unet_transposed",
        TORCH,
        [("self.middle(skip), skip]", "self.middle(skip), skip.detach()]")],
        ("encode", "encode.0", "encode.1", "decode", "decode.0"),
        "detach|stop.gradient|gradient.*(cut|stop|block)",
        "bug",
    ),
    "untied_embedding": Fault(
        "causal_decoder",
        TORCH,
        [("        self.lm_head.weight = self.tok.weight\n", "")],
        ("tok", "lm_head"),
        "shar|tie",
        "bug",
    ),
    "unshared_tower": Fault(
        "siamese",
        TORCH,
        [
            ("self.tower = tower()", "self.tower = tower()\n        self.other = tower()"),
            ("self.tower(right)", "self.other(right)"),
        ],
        ("tower", "tower.0", "tower.2", "other", "other.0", "other.2"),
        "shar|tie",
        "bug",
    ),
    # Losses
    "summed_loss": Fault(
        "tabular_embeddings",
        TORCH,
        [("nn.MSELoss()", 'nn.MSELoss(reduction="sum")')],
        (),
        "reduction|sum",
        "bug",
    ),
    "keras_summed_loss": Fault(
        "strided_cnn",
        KERAS,
        [("from_logits=True", 'from_logits=True, reduction="sum"')],
        (),
        "reduction|sum",
        "bug",
    ),
    "broadcast_targets": Fault(
        "stacked_lstm", TORCH, [("y.reshape(-1, 1)", "y.reshape(-1)")], (), "broadcast", "bug"
    ),
    "logits_as_probabilities": Fault(
        "unet_transposed", KERAS, [("from_logits=True", "from_logits=False")], (), "logits", "bug"
    ),
    "label_smoothing": Fault(
        "strided_cnn",
        TORCH,
        [("nn.CrossEntropyLoss()", "nn.CrossEntropyLoss(label_smoothing=0.1)")],
        (),
        "smoothing",
        "bug",
    ),
    "huber_delta": Fault("dilated_conv1d", KERAS, [("delta=1.0", "delta=0.3")], (), "delta", "bug"),
    "unclipped_probabilities": Fault(
        "siamese",
        TORCH,
        [("optimizer, ClippedBCELoss()", "optimizer, nn.BCELoss()")],
        (),
        "clip|floor|clamp",
        "convention",
    ),
    "class_weight_divisor": Fault(
        "weighted_classes",
        TORCH,
        [(', reduction="sum"', ""), (" / len(x)", "")],
        (),
        "class.weight|sum of (the )?weights",
        "convention",
    ),
    # Optimizers, schedules and the training step
    "learning_rate": Fault(
        "lenet", TORCH, [("lr=0.05", "lr=0.005")], (), r"learning.rate|\blr\b", "bug"
    ),
    "keras_learning_rate": Fault(
        "attention_block", KERAS, [("SGD(0.02)", "SGD(0.025)")], (), r"learning.rate|\blr\b", "bug"
    ),
    "no_momentum": Fault("strided_cnn", TORCH, [(", momentum=0.9", "")], (), "momentum", "bug"),
    "keras_no_nesterov": Fault("resnet", KERAS, [(", nesterov=True", "")], (), "nesterov", "bug"),
    "momentum_with_schedule": Fault(
        "inception", TORCH, [("momentum=0.9 / 0.98", "momentum=0.9")], (), "momentum", "convention"
    ),
    "late_decay": Fault(
        "vision_transformer",
        TORCH,
        [("step_size=20", "step_size=50")],
        (),
        r"schedul|learning.rate|\blr\b",
        "bug",
    ),
    "keras_no_schedule": Fault(
        "vision_transformer",
        KERAS,
        [("SGD(schedule)", "SGD(0.05)")],
        (),
        r"schedul|learning.rate|\blr\b",
        "bug",
    ),
    "keras_adam_eps": Fault(
        "autoencoder", KERAS, [(", epsilon=1e-8", "")], (), "eps", "convention"
    ),
    "adam_beta": Fault(
        "autoencoder", TORCH, [("lr=1e-3", "lr=1e-3, betas=(0.5, 0.999)")], (), "beta", "bug"
    ),
    "rmsprop_decay": Fault(
        "dilated_conv1d", TORCH, [("alpha=0.9, ", "")], (), "alpha|rho", "convention"
    ),
    "adamw_default_decay": Fault(
        "text_encoder", TORCH, [(", weight_decay=0.004", "")], (), "decay", "convention"
    ),
    "coupled_decay": Fault(
        "siamese", TORCH, [("optim.AdamW(", "optim.Adam(")], (), "coupled|AdamW", "convention"
    ),
    "l2_not_doubled": Fault(
        "tabular_embeddings",
        TORCH,
        [('"weight_decay": 0.02', '"weight_decay": 0.01')],
        (),
        "decay|L2",
        "bug",
    ),
    "decayed_biases": Fault(
        "tabular_embeddings",
        TORCH,
        [('{"params": biases}', '{"params": biases, "weight_decay": 0.02}')],
        (),
        "decay|L2",
        "bug",
    ),
    "keras_clip_each_tensor": Fault(
        "clipped_gru", KERAS, [("global_clipnorm", "clipnorm")], (), "clip", "bug"
    ),
    "no_clipping": Fault(
        "clipped_gru",
        TORCH,
        [("    nn.utils.clip_grad_norm_(module.parameters(), 0.1)\n", "")],
        (),
        "clip",
        "bug",
    ),
    "no_zero_grad": Fault(
        "lenet", TORCH, [("    optimizer.zero_grad()\n", "")], (), "zero_grad|accumulat", "bug"
    ),
    # Weights converted by hand
    "flatten_order": Fault(
        "copied_cnn",
        TORCH,
        [(".reshape(3, 3, 4, 10).transpose(3, 2, 0, 1).reshape(10, 36)", ".T")],
        ("fc1",),
        "flatten",
        "bug",
    ),
    "concatenation_order": Fault(
        "copied_cnn",
        TORCH,
        [
            (
                "self.branch1(x).tanh(), self.branch3(x).tanh()",
                "self.branch3(x).tanh(), self.branch1(x).tanh()",
            )
        ],
        ("branch1", "branch3", "fc1"),
        "concat",
        "bug",
    ),
    "no_transpose": Fault(
        "copied_cnn", TORCH, [("draw(10, 10).T", "draw(10, 10)")], ("fc2",), "transpos", "bug"
    ),
    "kernel_rows_for_columns": Fault(
        "copied_cnn",
        TORCH,
        [("draw(3, 3, 3, 5).transpose(3, 2, 0, 1)", "draw(3, 3, 3, 5).T")],
        ("conv",),
        "transpos|axes|axis",
        "bug",
    ),
    "running_statistics_not_copied": Fault(
        "copied_cnn",
        TORCH,
        [('    state |= {"bn.running_mean": norm[2], "bn.running_var": norm[3]}\n', "")],
        ("bn",),
        "running|moving",
        "bug",
    ),
    "gru_gate_order": Fault(
        "copied_rnn",
        TORCH,
        [("[reset, update, new]", "[update, reset, new]")],
        ("gru",),
        "gate",
        "bug",
    ),
    "lstm_bias_copied_twice": Fault(
        "copied_rnn", TORCH, [("np.zeros(20)", "lstm[2]")], ("lstm",), "bias", "bug"
    ),
}

# Faults at three places in one file.
TRIPLES = [
    ("symmetric_padding_with_stride", "leaky_layer_slope", "no_momentum"),
    ("missing_bias", "frozen_layer", "learning_rate"),
    ("head_count", "gelu_tanh_for_erf", "missing_residual"),
    ("keras_same_with_stride", "keras_batch_norm_eps", "keras_no_nesterov"),
    ("reflected_padding", "align_corners", "nearest_resize"),
    ("flatten_order", "no_transpose", "running_statistics_not_copied"),
]


def planted(names, folder):
    """Write B with the named fault or faults into `folder`, and return the paths of A and B."""
    return plant([FAULTS[name] for name in ([names] if isinstance(names, str) else names)], folder)
