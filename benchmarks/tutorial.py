"""The baseline: the 2019 model written the usual tutorial way. It takes the weights of medcap's decoder.

Like the tutorials it sorts by length and drops finished rows. Unlike medcap it projects the attention keys and the
vocabulary at every step, and searches one image at a time.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_padded_sequence

from medcap.losses import AttentionRegulariser

PAD, START, END = 0, 1, 2


class TutorialDecoder(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        vocabulary, embedding = weights["embedding.weight"].shape
        attention, width = weights["key.weight"].shape
        hidden = weights["query.weight"].shape[1]
        self.embedding = nn.Embedding(vocabulary, embedding)
        self.first_input = nn.Linear(width, width + embedding)
        self.key = nn.Linear(width, attention, bias=False)
        self.query = nn.Linear(hidden, attention)
        self.energy = nn.Linear(attention, 1, bias=False)
        self.gate = nn.Linear(hidden, 1)
        self.cell = nn.LSTMCell(width + embedding, hidden)
        self.reduce = nn.Linear(hidden, embedding)
        self.project = nn.Linear(embedding, vocabulary)
        self.load_state_dict(weights)

    def start(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        return self.cell(self.first_input(grid.mean(1)))

    def step(self, grid: Tensor, tokens: Tensor, hidden: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        energies = self.energy(torch.tanh(self.key(grid) + self.query(hidden).unsqueeze(1))).squeeze(2)
        alpha = energies.softmax(1)
        context = self.gate(hidden).sigmoid() * (grid * alpha.unsqueeze(2)).sum(1)
        embedded = self.embedding(tokens)
        hidden, memory = self.cell(torch.cat([context, embedded], 1), (hidden, memory))
        return self.project(self.reduce(hidden).relu() + embedded), alpha, hidden, memory

    def loss(self, grid: Tensor, concepts: list[list[int]], regulariser: AttentionRegulariser) -> Tensor:
        order = sorted(range(len(concepts)), key=lambda row: -len(concepts[row]))
        rows = [torch.tensor([START, *concepts[row], END]) for row in order]
        tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True).to(grid.device)
        grid, lengths = grid[order], [len(row) - 1 for row in rows]
        hidden, memory = self.start(grid)
        scores = grid.new_zeros(len(grid), lengths[0], self.project.out_features)
        alphas = grid.new_zeros(len(grid), lengths[0], grid.shape[1])
        for step in range(lengths[0]):
            live = sum(length > step for length in lengths)
            scores[:live, step], alphas[:live, step], hidden, memory = self.step(
                grid[:live], tokens[:live, step], hidden[:live], memory[:live]
            )
        packed = (
            pack_padded_sequence(part, lengths, batch_first=True).data for part in (scores, tokens[:, 1:])
        )
        penalty = sum(term.sum() for term in regulariser(alphas, tokens[:, 1:] != PAD).values())
        return (cross_entropy(*packed, reduction="sum") + penalty) / len(grid)

    def beam_search(self, grid: Tensor, width: int, max_length: int) -> list[int]:
        """For one image's grid [1, N, C]. It stops, as medcap does, once no live beam can win."""
        hidden, memory = self.start(grid)
        sequences, totals = torch.tensor([[START]], device=grid.device), grid.new_zeros(1)
        best, best_total = None, -torch.inf
        for _ in range(max_length):
            rows = grid.expand(len(sequences), -1, -1)
            logits, _, hidden, memory = self.step(rows, sequences[:, -1], hidden, memory)
            scores = totals[:, None] + logits.log_softmax(1)
            scores[:, [PAD, START]] = -torch.inf
            totals, places = scores.flatten().topk(width)
            parents, tokens = places // scores.shape[1], places % scores.shape[1]
            sequences = torch.cat([sequences[parents], tokens[:, None]], 1)
            for beam in (tokens == END).nonzero().flatten().tolist():
                if totals[beam] > best_total:
                    best, best_total = sequences[beam, 1:-1].tolist(), float(totals[beam])
            live = tokens != END
            sequences, totals = sequences[live], totals[live]
            hidden, memory = hidden[parents[live]], memory[parents[live]]
            if not len(totals) or totals.max() <= best_total:
                break
        return sequences[0, 1:].tolist() if best is None else best
