"""timm and transformers models, from tiny local folders, against each library's own pipeline."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from epsball.core.errors import InputError
from epsball.data import open_data
from epsball.models.load import load_model

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")

NAMES = ("ant", "bee", "cat")
# Odd margins of both kinds, on which the libraries' crops differ.
PHOTOS = [
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), dtype=np.uint8))
    for size in [(50, 71), (83, 47), (60, 65), (45, 49), (40, 77)]
]


def scores(model):
    (batch,) = open_data(PHOTOS, card=model.card).batches()
    with torch.no_grad():
        return model(batch.x / 255)


def timm_scores(net, **settings):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net) | settings)
    with torch.no_grad():
        return net.eval()(torch.stack([transform(photo) for photo in PHOTOS]))


def timm_folder(folder, net, **config):
    save_file(net.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(
        json.dumps({"architecture": "test_resnet", "num_classes": 3} | config)
    )


@pytest.mark.parametrize("crop_mode", ["center", "squash"])
def test_a_timm_folder_brings_its_preprocessing_and_names(tmp_path, crop_mode):
    net = timm.create_model("test_resnet", num_classes=3)
    settings = {"input_size": (3, 32, 32), "crop_pct": 0.8, "crop_mode": crop_mode, "mean": (0.1, 0.2, 0.3)}
    timm_folder(tmp_path, net, pretrained_cfg=settings, label_names=NAMES)
    for reference in (f"timm:{tmp_path}", f"hf:{tmp_path}", tmp_path):
        model = load_model(reference)
        assert model.card.classes == NAMES
        assert torch.allclose(scores(model), timm_scores(net, **settings), atol=1e-5)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="no weights"):
        load_model(f"timm:{tmp_path}")


@pytest.mark.parametrize("count", [3, 1000])
def test_a_fine_tuned_timm_checkpoint_has_its_own_head_and_no_stock_names(tmp_path, count):
    net = timm.create_model("test_resnet", num_classes=count)
    other = timm.create_model("test_resnet", num_classes=count)
    torch.save({"state_dict": other.state_dict(), "state_dict_ema": net.state_dict()}, tmp_path / "last.pth")
    model = load_model("timm:test_resnet", weights=tmp_path / "last.pth", weights_key="state_dict_ema")
    assert model.card.classes is None
    assert torch.allclose(scores(model), timm_scores(net), atol=1e-5)


def test_a_grey_timm_checkpoint_gets_grey_images():
    net = timm.create_model("test_resnet", num_classes=2, in_chans=1)
    model = load_model("timm:test_resnet", weights=net.state_dict(), resize=32, crop=32)
    assert model.card.preprocessing.channels == 1
    assert scores(model).shape == (5, 2)


def test_a_timm_transformer_is_built_at_the_size_of_the_crop():
    net = timm.create_model("test_vit", num_classes=2, img_size=32)
    model = load_model("timm:test_vit", weights=net.state_dict(), resize=32, crop=32)
    assert torch.allclose(scores(model), timm_scores(net, input_size=(3, 32, 32), crop_pct=1), atol=1e-5)


def test_a_timm_model_saved_by_transformers(tmp_path):
    stock = dict(timm.create_model("test_resnet").pretrained_cfg)
    config = transformers.TimmWrapperConfig.from_dict(
        {"architecture": "test_resnet", "pretrained_cfg": stock, "num_classes": 3, "label_names": NAMES}
    )
    wrapper = transformers.TimmWrapperForImageClassification(config)
    wrapper.save_pretrained(tmp_path)
    model = load_model(f"hf:{tmp_path}")
    assert model.card.classes == NAMES
    assert torch.allclose(scores(model), timm_scores(wrapper.timm_model), atol=1e-5)


def test_a_misspelt_timm_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean resnet18"):
        load_model("timm:resnett18")


def test_imagenet_names_can_be_asked_for():
    card = load_model(torch.nn.Identity(), classes="imagenet").card
    assert (card.classes[1], card.class_ids[1]) == ("goldfish, Carassius auratus", "n01443537")


def resnet(**options):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], **options)
    return transformers.ResNetForImageClassification(config).eval()


def vit(**options):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=32, **sizes, **options)
    return transformers.ViTForImageClassification(config).eval()


def saved(folder, net, family="ViT", **settings):
    kind = getattr(transformers, f"{family}ImageProcessorPil", None)
    processor = (kind or getattr(transformers, f"{family}ImageProcessor"))(**settings or {"size": 32})
    net.save_pretrained(folder), processor.save_pretrained(folder)
    return processor(PHOTOS, return_tensors="pt").pixel_values.float()


CROP = {"crop_size": {"height": 32, "width": 32}}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", {"size": {"height": 24, "width": 32}}),
        ("ViT", {"size": 32, "do_normalize": False, "do_rescale": False}),
        ("ConvNext", {"size": {"shortest_edge": 32}}),
        ("Bit", {"size": {"shortest_edge": 35}, **CROP}),
        ("Levit", {"size": {"shortest_edge": 32}, **CROP}),
        ("PoolFormer", {"size": {"shortest_edge": 32}, **CROP}),
        ("MobileViT", {"size": {"shortest_edge": 36}, **CROP}),
        ("EfficientNet", {"size": 32, "rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ],
)
def test_a_transformers_folder_agrees_with_its_own_processor(tmp_path, family, settings):
    net = resnet(id2label=dict(enumerate(NAMES)))
    inputs = saved(tmp_path, net, family, **settings)
    model = load_model(f"hf:{tmp_path}")
    assert model.card.classes == NAMES
    assert torch.allclose(scores(model), net(inputs).logits, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("form", ["saved", "trainer"])
def test_weights_replace_a_transformers_head_and_its_names(tmp_path, form):
    inputs = saved(tmp_path / "stock", vit(id2label=dict(enumerate(NAMES))))
    tuned = vit(num_labels=5)
    tuned.save_pretrained(tmp_path / "tuned")
    weights = tmp_path / "tuned/model.safetensors"
    if form == "trainer":
        weights = {"state_dict": {f"module.net.{name}": t for name, t in tuned.state_dict().items()}}
    model = load_model(f"hf:{tmp_path}/stock", weights=weights)
    assert model.card.classes is None
    assert torch.allclose(scores(model), tuned(inputs).logits, atol=1e-5)


def test_a_transformers_model_is_never_left_random(tmp_path):
    saved(tmp_path, vit())
    assert load_model(f"hf:{tmp_path}").card.classes is None  # LABEL_0 is not a name
    file = tmp_path / "model.safetensors"
    headless = {name: t.clone() for name, t in load_file(file).items() if "classifier" not in name}
    with pytest.raises(InputError, match="lacks classifier"):
        load_model(f"hf:{tmp_path}", weights=headless)
    save_file(headless, file, {"format": "pt"})
    with pytest.raises(InputError, match=r"classifier.*left random"):
        load_model(f"hf:{tmp_path}")
    file.unlink()
    with pytest.raises(InputError, match=r"model\.safetensors"):
        load_model(f"hf:{tmp_path}")


def test_a_pipeline_is_pointed_to_its_model():
    pipeline = object.__new__(transformers.ImageClassificationPipeline)
    with pytest.raises(InputError, match="Give hf:NAME"):
        load_model(pipeline)


def test_unknown_preprocessing_must_be_given(tmp_path):
    resnet().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="--mean and --std"):
        load_model(f"hf:{tmp_path}")
    assert scores(load_model(f"hf:{tmp_path}", mean=0.5, std=0.5, resize="32x32")).shape == (5, 2)


@pytest.mark.parametrize("family", ["ViT", "ConvNext"])
def test_at_full_size_the_model_sees_what_its_default_processor_gives(tmp_path, family):
    net = resnet()
    saved(tmp_path, net, family, size=32)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    model = load_model(f"hf:{tmp_path}", full_size=True)
    for photo in PHOTOS:
        ours = model(torch.tensor(np.array(photo)).permute(2, 0, 1)[None] / 255)
        assert torch.allclose(ours, net(**processor(photo, return_tensors="pt")).logits, rtol=0, atol=1e-6)


OWN_CODE = """
import transformers

class Config(transformers.ResNetConfig):
    model_type = "homemade"

class Net(transformers.ResNetForImageClassification):
    config_class = Config
"""


def test_a_repositorys_code_runs_only_with_trust(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    net = resnet()
    given = saved(tmp_path, net)
    classes = {"AutoConfig": "own.Config", "AutoModelForImageClassification": "own.Net"}
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"model_type": "homemade", "auto_map": classes})
    )
    (tmp_path / "own.py").write_text(f"{OWN_CODE}\nopen({str(tmp_path / 'touched')!r}, 'w').close()")
    with pytest.raises(InputError, match="--trust"):
        load_model(f"hf:{tmp_path}")
    assert not (tmp_path / "touched").exists()
    assert torch.allclose(scores(load_model(f"hf:{tmp_path}", trust=True)), net(given).logits, atol=1e-4)
