"""The loss of `least_squares`, minimised by stochastic gradient descent."""

import numpy as np

from shortlist_engine.api import Floats, Run
from shortlist_plugins.shared.least_squares import Entries

_BATCHES = 16  # an epoch's; more if they would not fit in memory
_BATCH_NUMBERS = 2**24


def descend(
    entries: Entries,
    users: Floats,
    items: Floats,
    w0: float,
    regularization: float,
    epochs: int,
    rate: float,
    run: Run,
) -> tuple[Floats, Floats]:
    """Improve the factors by Adagrad on random batches of users.

    The unobserved pairs of a batch are summed exactly, through Gram matrices, so none has to be sampled.
    """
    random = np.random.default_rng(run.seed)
    users, items = users.copy(), items.copy()
    user_squares, item_squares = np.zeros(len(users), np.float32), np.zeros(len(items), np.float32)
    places = entries.matrix(np.arange(len(entries.a)), len(items))
    batches = min(len(users), max(_BATCHES, len(entries.a) * users.shape[1] // _BATCH_NUMBERS))

    def step(gradient: Floats, squares: Floats) -> Floats:
        return rate * gradient / np.sqrt(squares + 1e-12)[:, None]

    for epoch in range(epochs):
        for batch in np.array_split(random.permutation(len(users)), batches):
            own, part = users[batch], places[batch]
            predicted = np.einsum("ij,ij->i", own.repeat(np.diff(part.indptr), axis=0), items[part.indices])
            part.data = entries.a[part.data] * predicted - entries.b[part.data]
            for_users = part @ items + own @ (w0 * items.T @ items) + regularization * own
            for_items = part.T @ own + items @ (w0 * own.T @ own) + regularization / batches * items
            user_squares[batch] += (for_users**2).sum(axis=1)
            item_squares += (for_items**2).sum(axis=1)
            users[batch] -= step(for_users, user_squares[batch])
            items -= step(for_items, item_squares)
        run.progress((epoch + 1) / epochs)
    return users, items
