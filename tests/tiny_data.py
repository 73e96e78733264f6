"""Images and texts on which an epoch takes a few steps. Each function returns its overrides."""

import numpy as np
import pandas as pd

ROWS = 120
FEW_DIGITS = "dataset=digits split.skip=1650"  # their blank pixels make ties in max pooling


def colour_images(folder, target="kind", axes=(7, 10, 3)):
    """Save images that aren't square, and whose few shades make ties. `amount` is a number."""
    pixels = np.random.default_rng(0).choice([0, 0, 0, 128, 255], (ROWS, np.prod(axes)))
    table = pd.DataFrame(pixels).add_prefix("pixel")
    image = str(list(axes)).replace(" ", "")
    return (
        f"{_saved(table, pixels[:, :30].mean(1), target, folder / 'images')} dataset.image={image}"
    )


def short_texts(folder, target="kind", longest=9):
    """Save texts of 0 to 9 words, and a few of `longest`. Some words are too rare to be known."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 10, ROWS)
    lengths[::15] = longest
    words = [rng.zipf(1.4, length) for length in lengths]
    table = pd.DataFrame({"text": [" ".join(f"w{word}" for word in text) for text in words]})
    amounts = np.array([np.sum(text[:9] == 1) for text in words]) + rng.normal(0, 0.5, ROWS)
    return f"{_saved(table, amounts, target, folder / 'texts')} dataset.text=text"


def _saved(table, amounts, target, stem):
    targets = {
        "amount": amounts,
        "is_high": np.where(amounts > np.median(amounts), "yes", "no"),
        "kind": pd.qcut(amounts, 3, ["low", "middle", "high"]),
    }
    path = stem.with_name(f"{stem.name}_{target}.csv")
    table.assign(**{target: targets[target]}).to_csv(path, index=False)
    return f"dataset=file dataset.path={path} dataset.target={target}"
