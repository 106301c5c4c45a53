"""The lens must give the model's own outputs, and its own gradients unless asked to blur them."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from toys import Apply, conv_case

from epsball.models.lens import Form, Lens, Survey


@pytest.fixture(autouse=True, scope="module")
def every_kernel():
    """Some are chosen only on certain processors, and all must be right on any."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("epsball.models.lens.kernels.WIDE_VECTORS", True)
        patch.setattr("epsball.models.lens.kernels.SLOW_MKL", True)
        yield


def lens_for(model, x, **form):
    with Survey() as survey:
        output = model(x)
    survey.close(output)
    return Lens(model, survey, Form(**form))


def output_and_gradient(function, x):
    x = x.clone().requires_grad_()
    output = function(x)
    weights = torch.linspace(-1, 1, output.numel()).view(output.shape)
    return output.detach(), torch.autograd.grad((output * weights).sum(), x)[0]


def assert_same(model, lens, x):
    torch.testing.assert_close(
        output_and_gradient(lens, x), output_and_gradient(model, x), atol=2e-4, rtol=1e-3
    )


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from([1, 2, 3, 4, 5, 16]),
    st.integers(1, 7),
    st.integers(1, 4),
    st.integers(0, 3),
    st.integers(7, 14),
    st.integers(7, 14),
)
def test_fast_convolution_has_torchs_gradient(channels, size, stride, padding, height, width):
    torch.manual_seed(0)
    model = nn.Conv2d(channels, 6, size, stride, padding)
    x = torch.rand(2, channels, height, width)
    assert_same(model, lens_for(model, x, fast=True), x)


@pytest.mark.parametrize(
    "options", [{"stride": 3, "padding": 2}, {"dilation": 2, "groups": 2}, {"padding": "same"}]
)
def test_fast_signal_convolution_has_torchs_gradient(options):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv1d(4, 6, 5, **options), nn.BatchNorm1d(6), Apply(lambda h: h.view(2, -1))
    ).eval()
    x = torch.rand(2, 4, 30)
    assert_same(model, lens_for(model, x, fast=True), x)


def test_fast_linear_layer_has_torchs_gradient():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(300, 200), nn.ReLU(inplace=True)), torch.rand(8, 9, 300)
    assert_same(model, lens_for(model, x, fast=True), x)


@pytest.mark.parametrize(("size", "width"), [(8, 24), ((5, 6), 24), (8, 27)])
def test_a_convolution_that_cuts_patches_has_torchs_gradient(size, width):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 96, size, size), nn.BatchNorm2d(96), nn.ReLU(inplace=True)).eval()
    x = torch.rand(16, 3, 40, width)
    assert_same(model, lens_for(model, x, fast=True), x)


@pytest.mark.parametrize(
    "options", [{}, {"scale": 0.7}, {"is_causal": True}, {"attn_mask": torch.eye(7) < 1}]
)
def test_attention_in_bfloat16_is_close_to_torchs(options):
    torch.manual_seed(0)
    model = Apply(lambda h: F.scaled_dot_product_attention(*h.unbind(1), **options))
    x = torch.randn(2, 3, 4, 7, 8)
    output, gradient = output_and_gradient(lens_for(model, x, fast=True, reduced=torch.bfloat16), x)
    torch.testing.assert_close(
        (output.float(), gradient), output_and_gradient(model, x), atol=0.05, rtol=0.05
    )


class Flattening(nn.Module):
    def __init__(self, flatten, reused):
        super().__init__()
        self.convolve, self.head, self.flatten, self.reused = (
            nn.Conv2d(3, 5, 3),
            nn.Linear(120, 4),
            flatten,
            reused,
        )

    def forward(self, x):
        flat = self.flatten(self.convolve(x).relu())
        return self.head(flat) + (flat[:, :4] if self.reused else 0)


@pytest.mark.parametrize("reused", [False, True])
@pytest.mark.parametrize(
    "flatten", [nn.Flatten(), lambda h: h.view(len(h), -1), lambda h: h.reshape(-1, 120)]
)
def test_flattening_changes_order_only_where_one_linear_layer_reads_it(flatten, reused):
    torch.manual_seed(0)
    model, x = Flattening(flatten, reused), torch.rand(2, 3, 6, 8)
    lens = lens_for(model, x, fast=True)
    assert len(lens.survey.flats) == (not reused)
    assert_same(model, lens, x)


def test_batch_norm_is_folded():
    model, x, _ = conv_case()
    lens = lens_for(model, x, fast=True)
    assert len(lens.survey.folds) == 1
    assert_same(model, lens, x)


def test_batch_norm_is_kept_where_the_convolution_has_a_second_reader():
    conv, norm = conv_case()[0][:2]
    model, x = Apply(lambda x: norm(h := conv(x)) + h), torch.rand(2, 3, 8, 10)
    lens = lens_for(model, x, fast=True)
    assert not lens.survey.folds
    assert_same(model, lens, x)


def test_view_works_on_channels_last():
    conv = nn.Conv2d(3, 4, 3)
    model, x = Apply(lambda x: conv(x).view(len(x), -1)), torch.rand(2, 3, 8, 10)
    assert_same(model, lens_for(model, x, fast=True), x)


DEAD = {
    "module": nn.ReLU(),
    "in place": nn.ReLU(inplace=True),
    "function": F.relu,
    "torch": torch.relu,
    "method": lambda h: h.relu(),
    "result ignored": lambda h: (h.relu_(), h)[1],
    "relu6": nn.ReLU6(),
    "hard tanh": nn.Hardtanh(0, 2),
    "clamp": lambda h: h.clamp(min=0),
    "clip": lambda h: torch.clip(h, 0, 1),
    "round": torch.round,
    "floor": lambda h: h.floor(),
    "sign": torch.sign,
}


@pytest.mark.parametrize("name", DEAD)
def test_blur_revives_a_flat_layer_and_keeps_its_output(name):
    model, x = Apply(lambda x: DEAD[name](x - 1.1)), torch.linspace(0, 1, 8).view(2, 4)
    lens = lens_for(model, x, through=True)
    output, gradient = output_and_gradient(lambda x: lens(x, 1.0), x)
    exact, flat = output_and_gradient(model, x)
    assert torch.equal(output, exact)
    assert not flat.any()
    assert torch.equal(gradient.sign().flatten(), torch.linspace(-1, 1, 8).sign())


def test_blur_reaches_the_losers_of_a_max_pool():
    model, x = nn.MaxPool2d(2), torch.rand(2, 1, 4, 4)
    output, gradient = output_and_gradient(lambda x: lens_for(model, x.detach())(x, 0.3), x)
    assert torch.equal(output, model(x))
    assert gradient.all()


def test_final_softmax_is_left_out_and_an_inner_one_is_not():
    inner = nn.Sequential(nn.Softmax(1), nn.Linear(4, 3))
    x = torch.rand(2, 4)
    assert_same(inner, lens_for(nn.Sequential(inner, nn.Softmax(1)), x), x)
