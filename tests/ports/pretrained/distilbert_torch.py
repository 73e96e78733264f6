"""The pretrained distilbert/distilbert-base-uncased from Hugging Face, without a task head."""

from transformers import AutoModel, AutoTokenizer

MODEL = "distilbert/distilbert-base-uncased"
SENTENCES = [
    "The ferry left the harbour at dawn, long before the first tourists had finished breakfast.",
    "It rained all day.",
    "Does this model give the same numbers in both frameworks?",
]


def build():
    return AutoModel.from_pretrained(MODEL)


def inputs(rng):
    """Return the sentences' padded token ids, and a mask that is 0 at the padding."""
    batch = AutoTokenizer.from_pretrained(MODEL)(SENTENCES, padding=True, return_tensors="np")
    return batch["input_ids"], batch["attention_mask"]
