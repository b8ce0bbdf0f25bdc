"""The input of docs/audit.md."""

from PIL import Image

from tests.support.audits import photo


def _pets(folder):
    seeds = {"train/cat/felix": 1, "train/cat/tom": 2, "train/dog/rex": 3, "train/dog/laika": 4, "train/owl/hedwig": 5}
    pictures = {name: photo(seed) for name, seed in (seeds | {"val/cat/luna": 6, "val/dog/bella": 7}).items()}
    pictures["val/cat/felix-small"] = photo(1).resize((80, 60))
    pictures["train/dog/IMG_0412"] = photo(2).crop((8, 4, 160, 116))
    pictures["train/cat/night"] = Image.new("RGB", (160, 120))
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{name}.jpg")


MAKERS = {"pet-photos": _pets}
