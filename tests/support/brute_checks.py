"""Claims about a whole model, decided by trying every point. Shares no code with whyproof."""

import numpy as np

import brute


class Table:
    """A source's own outputs on every combination of `{name: values}`, with an axis per feature."""

    def __init__(self, source, values, like, threshold=None):
        self.source, self.values, self.threshold = source, values, threshold
        self.points = brute.grid(values, like)
        self.shape = tuple(map(len, values.values()))
        self.predictions = self.predict(self.points).reshape(self.shape)
        self.probabilities = self.probability(self.points).reshape(*self.shape, -1)

    def predict(self, frame):
        if self.threshold is None:
            return np.asarray(self.source.predict(frame))
        return self.source.classes_[1 * (self.source.predict_proba(frame)[:, 1] > self.threshold)]

    def probability(self, frame):
        if not hasattr(self.source, "predict_proba"):
            return np.asarray(self.source.predict(frame), float)[:, None]
        columns = self.source.predict_proba(frame).astype(float)
        return columns[:, 1:] if columns.shape[1] == 2 else columns

    def widest_flips(self, features):
        """Per point: the most that a probability moves in a change of its prediction, or -1."""
        axes = [list(self.values).index(name) for name in features]
        ends = list(range(len(self.shape) - len(axes), len(self.shape)))
        classes = np.moveaxis(self.predictions, axes, ends)
        flat = classes.reshape(-1, np.prod([self.shape[at] for at in axes]))
        shares = np.moveaxis(self.probabilities, axes, ends).reshape(*flat.shape, -1)
        apart = abs(shares[:, :, None] - shares[:, None]).max(axis=3)
        widest = np.where(flat[:, :, None] != flat[:, None], apart, -1).max(axis=2)
        return np.moveaxis(widest.reshape(classes.shape), ends, axes)

    def widest_disagreements(self, other):
        """The same for the step from this source to another."""
        apart = abs(self.probabilities - other.probabilities).max(axis=-1)
        return np.where(self.predictions != other.predictions, apart, -1)

    def falls(self, scores, name):
        """Per point: whether a higher number of the feature scores less, or a lower one more."""
        axis, numbers = list(self.values).index(name), np.array(self.values[name], float)
        scores = np.moveaxis(scores.reshape(self.shape), axis, -1)
        falls = (numbers[:, None] < numbers) & (scores[..., :, None] > scores[..., None, :])
        return np.moveaxis(falls.any(axis=-1) | falls.any(axis=-2), -1, axis)

    def at_rows(self, marks, frame):
        """The marks of those rows that are points of the table."""
        marked = self.points.assign(mark=marks.ravel())
        return frame.merge(marked, on=list(self.values))["mark"].to_numpy()
