"""The pretrained microsoft/resnet-50 from Hugging Face, which classifies ImageNet photographs."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images
from transformers import AutoModelForImageClassification

MODEL = "microsoft/resnet-50"
IMAGE_SIZE = 224
RESIZED_SIZE = 256
MEAN = np.array([0.485, 0.456, 0.406], dtype=np.float32)
STD = np.array([0.229, 0.224, 0.225], dtype=np.float32)


def build():
    return AutoModelForImageClassification.from_pretrained(MODEL)


def preprocess(photo):
    """Resize, crop and normalize a photograph as the model's image processor does."""
    image = Image.fromarray(photo)
    width, height = (side * RESIZED_SIZE // min(image.size) for side in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC), dtype=np.float32)
    top, left = (height - IMAGE_SIZE) // 2, (width - IMAGE_SIZE) // 2
    pixels = pixels[top : top + IMAGE_SIZE, left : left + IMAGE_SIZE]
    return ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)


def inputs(rng):
    """Return scikit-learn's two sample photographs, with shape (2, 3, 224, 224)."""
    return np.ascontiguousarray([preprocess(photo) for photo in load_sample_images().images])
