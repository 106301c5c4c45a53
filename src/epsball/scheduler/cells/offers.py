"""Single edits to try, and the combinations of them that fit a budget."""

from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.ball import Ball
from epsball.core.norms import L0, Linf
from epsball.scheduler.cells.edits import Columns, Edits

OFFERS = 4  # for each column visited
HALVINGS = 10  # of the price's logarithm
PRICES = (-12.0, 16.0)


class Offers(NamedTuple):
    columns: Tensor  # [rows, visited]
    edits: Edits  # [rows, visited, OFFERS]
    new: Tensor  # whether each differs from the present edit, and from the offers before it

    def applied(self, here: Edits) -> Edits:
        """[rows, 1 + all offers, columns]: the point itself, and then with each offer alone."""
        places = self.columns.repeat_interleave(OFFERS, 1)[..., None]

        def spread(whole: Tensor, new: Tensor) -> Tensor:
            copies = whole[:, None].repeat(1, 1 + places.shape[1], 1)
            copies[:, 1:].scatter_(2, places, new.flatten(1)[..., None])
            return copies

        return Edits(spread(here.value, self.edits.value), spread(here.move, self.edits.move))


def offers(
    columns: Columns,
    ball: Ball,
    here: Edits,
    lead: Edits,
    visited: Tensor,
    radius: Tensor,
    generator: torch.Generator,
) -> Offers:
    """A little less and a little more than the column's `lead`, none at all, and fresh values each way."""

    def draw(count: int = 1) -> Tensor:
        return torch.rand(*visited.shape, count, generator=generator, device=visited.device)

    below, above, present, option, led, led_option = (
        each.gather(1, visited)[..., None]
        for each in (*columns.room(ball), here.move, here.value, lead.move, lead.value)
    )
    steps, first, width, is_choice = (
        each[visited][..., None] for each in (columns.steps, columns.first, columns.width, columns.is_choice)
    )
    reach = torch.full_like(radius, torch.inf) if isinstance(columns.norm, L0) else radius
    down, up = below.maximum(-reach[..., None]), above.minimum(reach[..., None])
    # Thresholds crowd near the input in a skewed column, so sizes are spread over many scales.
    sizes = 30 ** -draw(OFFERS)
    sizes[..., 2:].masked_fill_(draw(2) < (0.6 if isinstance(columns.norm, Linf | L0) else 0.08), 1)
    rising = (draw() < 0.5) ^ (torch.arange(OFFERS, device=visited.device) % 2 == 0)
    move = sizes * torch.where((rising & (up > 0)) | (down == 0), up, down)
    around = led * torch.cat([1 - 0.8 * 20 ** -draw(), 1.15 * 3 ** draw()], 2)
    move[..., :2] = around.where(led != 0, move[..., :2])
    move = columns.inward(move.sign() * move.abs().maximum(steps), steps)
    move = columns.inward(move.clamp(down, up), steps)

    value = first + (draw(OFFERS) * width).long().minimum(width - 1)
    value[..., :1] = led_option.where(led != 0, value[..., :1])
    opened = ball.above.gather(1, value.flatten(1)).view_as(value) > 0.5
    move = torch.where(is_choice, (opened & (up > 0.999)).float(), move)
    move[..., 2:3].masked_fill_(present != 0, 0)
    value = value.where(move != 0, option)
    same = (move[..., None] == move[..., None, :]) & (value[..., None] == value[..., None, :])
    new = ((move != present) | (value != option)) & ~same.tril(-1).any(3)
    return Offers(visited, Edits(value, move), new)


def baskets(
    columns: Columns,
    here: Edits,
    offered: Offers,
    gain: Tensor,
    radii: Tensor,
    openness: Tensor,
    generator: torch.Generator,
) -> Edits:
    """[rows, baskets, columns]: for each radius, the offers that gain most, of a random share of them."""
    count, radii = radii.shape[1], radii[..., None]
    stay = Edits(*(each.gather(1, offered.columns)[..., None] for each in here))
    value, move = (
        torch.cat(pair, 2)[:, None].expand(-1, count, -1, -1)
        for pair in zip(stay, offered.edits, strict=True)
    )
    gain = torch.nn.functional.pad(gain, (1, 0))[:, None]
    lots = torch.rand(move.shape, generator=generator, device=move.device)
    gain = gain / gain.nan_to_num(0, 0, 0).abs().amax((2, 3), keepdim=True).clamp_min(1e-12)
    # Where gains tie, most baskets take the cheaper edit. Some take any, which is the only way off a plateau.
    wanders = torch.arange(count, device=move.device)[:, None, None] % 4 == 3
    wanders = wanders | ((gain <= 0).flatten(1).all(1)[:, None, None, None] & (openness < 1)[:, None, None])
    gain = gain + 1e-3 * torch.where(
        wanders, lots.roll(1, 2), -move.abs() / move.abs().amax(3, True).clamp_min(1e-12)
    )
    gain[..., 1:].masked_fill_((lots[..., :1] > openness[:, None, None]) & ~wanders, -torch.inf)

    if isinstance(columns.norm, Linf):
        gain[..., 1:].masked_fill_(move[..., 1:].abs() > radii[..., None], -torch.inf)
        chosen = gain.argmax(3, keepdim=True)
    else:
        cost = columns.cost(move[:, :1])
        others = columns.cost(here.move).sum(1)[:, None, None] - cost[..., 0].sum(2, keepdim=True)
        chosen = knapsack(gain, cost, radii**columns.power * (1 + 1e-6) - others)
    places = offered.columns[:, None].expand(-1, count, -1)
    value, move = (
        whole[:, None].repeat(1, count, 1).scatter_(2, places, part.gather(3, chosen)[..., 0])
        for whole, part in zip(here, (value, move), strict=True)
    )
    return Edits(value, columns.fit(move, radii, generator))


def knapsack(gain: Tensor, cost: Tensor, budget: Tensor) -> Tensor:
    """One option for each column, by the least price on cost at which the choice fits the budget."""
    scale = cost.amax((2, 3), keepdim=True).clamp_min(1e-20)
    cost, budget = (cost / scale).expand_as(gain), budget[..., None] / scale
    low, high = (torch.full_like(budget, end) for end in PRICES)

    def at(price: Tensor) -> Tensor:
        return torch.addcmul(gain, cost, price.exp(), value=-1).argmax(3, keepdim=True)

    for _ in range(HALVINGS):
        middle = (low + high) / 2
        fits = cost.gather(3, at(middle)).sum(2, keepdim=True) <= budget
        low, high = low.where(fits, middle), middle.where(fits, high)
    high[:, 2::4] = low[:, 2::4]  # these overspend, and are then shrunk to fit
    return at(high)
