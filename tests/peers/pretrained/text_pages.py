"""Seeded pages and lines of rendered text, as PaddleOCR's detector and recognizer take them."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

TEXT = "The quick brown fox jumps over a lazy dog. Invoice 2041: total due 38.50 EUR, thank you! EXIT Open daily 9-17"
SIZES = (14, 40)
MARGIN = 8


def as_input(image: Image.Image) -> np.ndarray:
    return np.float32(image).transpose(2, 0, 1) / 127.5 - 1


def render(random: np.random.Generator, side: int) -> Image.Image:
    """Lines of several sizes, dark on light or light on dark, over a tinted and grainy gradient."""
    paper = np.linspace(*random.uniform(150, 255, (2, 3)), side) + random.normal(0, 6, (side, side, 3))
    page = Image.fromarray(np.uint8(paper.clip(0, 255)))
    draw, top = ImageDraw.Draw(page), MARGIN
    while (size := int(random.integers(*SIZES))) + top + MARGIN < side:
        words = " ".join(random.choice(TEXT.split(), random.integers(1, side // (2 * size) + 1)))
        ink = tuple(map(int, random.integers(0, 90, 3)))
        draw.text((int(random.integers(MARGIN, side // 3)), top), words, ink, ImageFont.load_default(size))
        top += size + int(random.integers(10, 50))
    page = page.rotate(random.normal(0, 3), Image.Resampling.BILINEAR, fillcolor=page.getpixel((0, 0)))
    return page.point(lambda level: 255 - level) if random.random() < 0.3 else page


def pages(seed: int, count: int, side: int) -> np.ndarray:
    """[count, 3, side, side], from -1 to 1."""
    random = np.random.default_rng(seed)
    return np.stack([as_input(render(random, side)) for _ in range(count)])


def render_line(random: np.random.Generator, height: int, width: int) -> tuple[Image.Image, str]:
    """As many words as fit, dark on light, and cut off after them as a detector would."""
    font, words = ImageFont.load_default(int(random.integers(height // 2, height * 3 // 4))), []
    while font.getlength(" ".join(longer := [*words, random.choice(TEXT.split())])) < width - 2 * MARGIN:
        words = longer
    paper = random.uniform(170, 255, 3) + random.normal(0, 6, (height, width, 3))
    line, ink = Image.fromarray(np.uint8(paper.clip(0, 255))), tuple(map(int, random.integers(0, 90, 3)))
    ImageDraw.Draw(line).text((MARGIN, height // 2), " ".join(words), ink, font, anchor="lm")
    return line.crop((0, 0, int(font.getlength(" ".join(words))) + 2 * MARGIN, height)), " ".join(words)


def lines(seed: int, count: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """[count, 3, height, width], from -1 to 1 and padded with 0, and the text of each."""
    random = np.random.default_rng(seed)
    images, texts = zip(*(render_line(random, height, width) for _ in range(count)), strict=True)
    padded = [np.pad(as_input(image), [(0, 0), (0, 0), (0, width - image.width)]) for image in images]
    return np.stack(padded), np.array(texts)
