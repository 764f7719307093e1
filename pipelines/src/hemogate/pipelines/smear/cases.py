"""Labelled samples, and their split into training and test sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from msgspec import Struct

from hemogate.pipelines.learning.splits import numbered
from hemogate.pipelines.numerics import Bools, Floats, Ints
from hemogate.pipelines.smear.model import Variables, absent_value

_HELD_OUT_TENTHS = 3


class Case(Struct, gc=False):
    # What a report calls it.
    name: str
    patient: str | None
    at: float | None
    variables: Variables
    # The flags that send it to review under the rules alone.
    codes: Sequence[str]
    abnormal: bool
    # How many of the site's samples it stands for.
    weight: float = 1.0
    findings: Sequence[str] = ()
    simulated: bool = False
    # Its place among a file's rows, from 1.
    row: int | None = None


@dataclass(frozen=True)
class Cases:
    rows: Sequence[Case]

    @cached_property
    def abnormal(self) -> Bools:
        return np.array([case.abnormal for case in self.rows], bool)

    @cached_property
    def weights(self) -> Floats:
        return np.array([case.weight for case in self.rows], float)

    @cached_property
    def by_rules(self) -> Bools:
        return np.array([bool(case.codes) for case in self.rows], bool)

    @cached_property
    def groups(self) -> Ints:
        """A number per patient. A sample without a patient is a group of its own."""
        return numbered(case.patient or None for case in self.rows)

    @cached_property
    def samples(self) -> list[Variables]:
        return [case.variables for case in self.rows]

    def matrix(self, names: Sequence[str]) -> Floats:
        columns = [(name, absent_value(name)) for name in names]
        return np.array([[sample.get(*column) for column in columns] for sample in self.samples], float)

    def where(self, chosen: Bools) -> "Cases":
        return Cases([self.rows[index] for index in np.flatnonzero(chosen).tolist()])

    def split_by_time(self, unseen_after: float = -inf) -> tuple["Cases", "Cases"]:
        """The latest samples are the test set. Their patients' earlier samples are left out of the training set."""
        times = np.array([case.at for case in self.rows], float)
        later = (times > np.quantile(times, 1 - _HELD_OUT_TENTHS / 10)) & (times > unseen_after)
        return self.where(~np.isin(self.groups, self.groups[later])), self.where(later)

    def stratified_order(self, seed: int) -> Ints:
        """The position of each row's patient in a shuffle, with the patients who have an abnormal sample last.

        Taking every nth position then gives a split that is stratified, and by patient.
        """
        abnormal = np.bincount(self.groups, self.abnormal) > 0
        order = np.random.default_rng(seed).permutation(len(abnormal))
        places: Ints = np.argsort(order[np.argsort(abnormal[order], kind="stable")])[self.groups]
        return places

    def split_by_patient(self, seed: int) -> tuple["Cases", "Cases"]:
        held_out = self.stratified_order(seed) * _HELD_OUT_TENTHS % 10 < _HELD_OUT_TENTHS
        return self.where(~held_out), self.where(held_out)
