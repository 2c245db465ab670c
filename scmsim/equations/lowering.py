"""From a variable's mechanism and its parents' nodes to its own node."""

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import scipy

from scmsim.engine.families import (
    FAMILIES,
    ROUNDING,
    Family,
    is_probability,
    noisy_masses,
    warn_if_rescaled,
)
from scmsim.engine.nodes import (
    Apply,
    Draw,
    Expit,
    Lookup,
    Masked,
    Node,
    Quantile,
    Tick,
    as_reals,
    constant,
    copy_of,
    may_be_missing,
    recoded,
    shape_of,
    spans_of,
    weighted_sum,
)
from scmsim.engine.pilot import as_finite
from scmsim.equations import tabulate
from scmsim.equations.columnwise import columnwise_function
from scmsim.equations.functions import Function
from scmsim.equations.mechanism import Constant, Mechanism, Probabilities, Term, Vectorised, Weights
from scmsim.errors import ScmsimError, listing
from scmsim.model.distributions import identity
from scmsim.model.domain import BINARY, INTEGER, REAL, Array, Domain, Value, domain_of

MOST_MASSES = 2**22
LARGEST_FINITE_COUNT = 1000


def lower(
    name: str, mechanism: Mechanism, nodes: Mapping[str, Node], declared: Mapping[str, Domain]
) -> Node:
    """`declared` holds each variable's domain in the model without interventions."""
    if mechanism.fixed and (fixed := dict(_fixed_parents(mechanism, nodes))):
        nodes = ChainMap(fixed, nodes)  # type: ignore[arg-type]
        declared = ChainMap({read: node.domain for read, node in fixed.items()}, declared)  # type: ignore[arg-type]
    if mechanism.family == "Clock":
        return Node(name, INTEGER, Tick())
    if mechanism.family == "Missing":
        return _missing(name, mechanism, nodes)
    if mechanism.every != 1:
        _require_shared_parents(name, mechanism, nodes)
    vector = mechanism.family == "Categorical"
    terms = [_term(name, term, nodes, declared, vector) for term in mechanism.terms]
    if mechanism.noise is None:
        return terms[0]
    if mechanism.family == "Noisy":
        return _noisy(name, mechanism, terms[0], terms[1], declared.get(name, BINARY))
    family = mechanism.arithmetic
    assert family
    if vector and (draw := _sound_draw(terms[0])):
        domain = _domain(name, family, mechanism.labels, terms)
        return Node(name, domain, draw, (mechanism.noise, *terms[0].parents))
    parameters = [as_parameter(name, term) for term in terms]
    if mechanism.family == "CorrelatedNormal":
        parameters = _given_shared_noise(name, *parameters)
    domain = _domain(name, family, mechanism.labels, parameters)
    if not _is_small(parameters, domain):
        return Node(name, domain, Quantile(family), (mechanism.noise, *parameters))
    axes, tables, faults = tabulate.joined(parameters)
    invalid = (~family.valid(*tables)).nonzero()[0].tolist()
    faults = {
        cell: f"{name!r}{tabulate.describe_cell(axes, cell)}: "
        f"{family.complaint(*(table[cell] for table in tables))}."
        for cell in invalid
    } | faults
    # A table of numbers is wrong wherever the row is. A function may never be asked for that cell.
    is_table = isinstance(mechanism.terms[0], Probabilities)
    if invalid and (is_table or len(invalid) == len(tables[0])):
        raise ScmsimError(faults[invalid[0]])
    first = tables[0]
    if invalid:
        sound = np.arange(len(first))
        sound[invalid] = np.setdiff1d(sound, invalid)[0]
        tables = [table[sound] for table in tables]
    if family.support and family.interval:
        least, most = family.support(*tables)
        if np.max(most) - np.min(least) <= min(LARGEST_FINITE_COUNT, MOST_MASSES / len(first)):
            domain = Domain("integer", tuple(range(int(np.min(least)), int(np.max(most)) + 1)))
    if domain.finite:
        if family.name == "Categorical":
            warn_if_rescaled(name, tables[0])
        draw = Draw(_masses(family, domain, tables), family.name == "Bernoulli", faults)
        return Node(name, domain, draw, (mechanism.noise, *axes))
    if invalid:
        parameters[0] = Node(name, REAL, Lookup(first, faults), axes)
    return Node(name, domain, Quantile(family), (mechanism.noise, *parameters))


def _sound_draw(rows: Node) -> Draw | None:
    """From a table whose rows are all distributions. Most are, and this is quick to see."""
    lookup = rows.operation
    if not (isinstance(lookup, Lookup) and np.minimum.reduce(lookup.table, None) >= 0):
        return None
    totals = np.add.reduce(lookup.table, 1, keepdims=True)
    is_sound = np.maximum.reduce(abs(totals - 1), None) <= ROUNDING
    return Draw(lookup.table / totals, False, lookup.faults) if is_sound else None


def _require_shared_parents(name: str, mechanism: Mechanism, nodes: Mapping[str, Node]) -> None:
    for parent in mechanism.parents:
        span = spans_of([nodes[parent]])[nodes[parent]]
        if math.gcd(span, mechanism.every) != mechanism.every:
            raise ScmsimError(
                f"{name!r} is shared by units that differ in its parent {parent!r}. Share that "
                "too, among the same units or a multiple of them."
            )


def _fixed_parents(mechanism: Mechanism, nodes: Mapping[str, Node]) -> Iterator[tuple[str, Node]]:
    for read, (value, states) in mechanism.fixed.items():
        if value is not None:
            yield read, constant(read, states, value)
            continue
        refuse_missing("A visit", [start := nodes[read]])
        fits = start.domain.finite and set(start.domain.values) <= set(states.values)
        if fits or states.kind == "label":
            yield read, recoded(start, states, partial(_no_such_state, read, states))


def _no_such_state(start: str, states: Domain, value: Value) -> str:
    return f"{start!r} is {value!r}, but its states at the visits are {listing(states.values)}."


def _term(
    name: str, term: Term, nodes: Mapping[str, Node], declared: Mapping[str, Domain], vector: bool
) -> Node:
    parents = [nodes[parent] for parent in term.parents]
    refuse_missing(name, parents)
    if isinstance(term, Constant):
        return constant(name, domain_of([term.value]), term.value)
    if isinstance(term, Probabilities):
        return tabulate.tabulated_rows(name, term, parents, declared)
    if isinstance(term, Weights):
        for parent in parents:
            if parent.domain.kind == "label":
                raise ScmsimError(
                    f"{name!r} is linear in {parent.name!r}, whose values are labels. "
                    "Turn them into numbers with a function first."
                )
        if tabulate.can_tabulate(parents):
            return tabulate.tabulated_sum(name, term, parents)
        total = weighted_sum(name, [*zip(parents, term.weights, strict=True)], term.intercept)
        return Node(name, REAL, Expit(), (total,)) if term.logistic else total
    if isinstance(term, Vectorised):
        return _vectorised(name, term, parents)
    term.check_against(name, parents)
    if tabulate.can_tabulate(parents):
        if term.compiled and parents and term.may_add_numpy_booleans:
            columnwise_function(name, term, parents, vector)  # Raises if compiled code disagrees.
        return tabulate.tabulated_function(name, term, parents, vector)
    return columnwise_function(name, term, parents, vector)


def _vectorised(name: str, term: Vectorised, parents: Sequence[Node]) -> Node:
    decoders = [
        p.domain.array if p.domain.finite and p.domain.kind != "label" else None for p in parents
    ]

    def values(*columns: Array) -> Array:
        pairs = zip(decoders, columns, strict=True)
        return term.function(*(c if d is None else d[c] for d, c in pairs))

    if tabulate.can_tabulate(parents):
        table = values(*np.indices(shape_of(parents)).reshape(len(parents), -1))
        lookup = Lookup(np.ascontiguousarray(table))
        return Node(name, REAL, lookup, tuple(parents), *table.shape[1:])
    width = values(*np.zeros((len(parents), 1), int)).shape[1:]
    operation = Apply(lambda out, *columns: np.copyto(out, values(*columns)))
    return Node(name, REAL, operation, tuple(parents), *width)


def refuse_missing(name: str, parents: Sequence[Node]) -> None:
    for parent in parents:
        if isinstance(parent.operation, Masked):
            raise may_be_missing(parent, f"{name!r} reads")


def _missing(name: str, mechanism: Mechanism, nodes: Mapping[str, Node]) -> Node:
    (variable,), when = mechanism.terms[0].parents, mechanism.terms[1]
    is_named = isinstance(when, Function) and when.code is identity.__code__
    flag = nodes[when.parents[0]] if is_named else _term(name, when, nodes, {}, False)
    refuse_missing(name, [flag])
    complaint = f"The when= of {name!r} is {{!r}}. It must be true or false.".format
    value, flag = nodes[variable], recoded(flag, BINARY, complaint)
    if isinstance(value.operation, Masked):
        value, earlier = value.parents
        either = Node(name, BINARY, Lookup(np.array([0, 1, 1, 1])), (earlier, flag))
        flag = flag if flag is earlier else either
    return Node(name, value.domain, Masked(), (value, flag))


def _given_shared_noise(name: str, mean: Node, sd: Node, shared: Node, own: Node) -> list[Node]:
    """A correlated normal's mean and sd, given the latent causes that it shares."""

    def times_sd(factor: Node) -> Node:
        if isinstance(sd.operation, Lookup) and isinstance(factor.operation, Lookup):
            table = sd.operation.table * factor.operation.table
            return replace(sd, operation=Lookup(table, sd.operation.faults))
        if isinstance(sd.operation, Lookup) and not sd.parents:
            return weighted_sum(name, [(factor, float(sd.operation.table[0]))])
        product = Apply(lambda out, a, b: np.multiply(a, b, out), lambda a, b: a * b)
        return Node(name, REAL, product, (sd, factor))

    return [weighted_sum(name, [(mean, 1.0), (times_sd(shared), 1.0)]), times_sd(own)]


def as_parameter(name: str, term: Node) -> Node:
    if term.domain.kind == "label":
        raise ScmsimError(
            f"A parameter of {name!r} is the label {term.domain.values[0]!r}, not a number. "
            "To read a variable, write a function of it."
        )
    if term.domain.finite and isinstance(term.operation, Lookup):
        table = term.domain.array.astype(float)[term.operation.table]
        return Node(name, REAL, Lookup(table, term.operation.faults), term.parents)
    return as_reals(term)


def _domain(name: str, family: Family, labels: Domain | None, parameters: Sequence[Node]) -> Domain:
    first = parameters[0]
    if family.name == "Bernoulli":
        return BINARY
    if family.name == "Categorical":
        if labels and labels.size != first.width:
            raise ScmsimError(
                f"{name!r} has {labels.size} labels but {first.width} probabilities. "
                "Give one probability a label."
            )
        return labels or _codes_as_values(first.width)
    if family.name == "Binomial" and isinstance(first.operation, Lookup):
        most = int(first.operation.table.max())
        if 0 <= most <= LARGEST_FINITE_COUNT:
            return Domain("integer", tuple(range(most + 1)))
    return INTEGER if family.interval else REAL


@lru_cache(16)
def _codes_as_values(count: int) -> Domain:
    return Domain("integer", tuple(range(count)))


def _is_small(parameters: Sequence[Node], domain: Domain) -> bool:
    if not all(isinstance(parameter.operation, Lookup) for parameter in parameters):
        return False
    axes = list(dict.fromkeys(axis for parameter in parameters for axis in parameter.parents))
    return len(parameters) == 1 or tabulate.can_tabulate(axes, MOST_MASSES // max(domain.size, 1))


def _masses(family: Family, domain: Domain, tables: Sequence[Array]) -> Array:
    if family.name == "Bernoulli":
        return np.stack([1 - tables[0], tables[0]], axis=1).clip(0, 1)
    masses = tables[0].clip(0)
    if family.name == "Binomial":
        n, p = (table[:, None] for table in tables)
        masses = scipy.stats.binom.pmf(domain.array, n, p.clip(0, 1))
    elif family.support and family.log_density:
        with np.errstate(all="ignore"):
            masses = np.exp(family.log_density(domain.array, *(t[:, None] for t in tables)))
    normalised: Array = masses / masses.sum(axis=1, keepdims=True)
    return normalised


def _noisy(name: str, mechanism: Mechanism, policy: Node, error: Node, usual: Domain) -> Node:
    """The policy is the parent that follows the noise, which is how `policy_of` finds it."""
    assert mechanism.noise is not None
    policy = policy if mechanism.labels else as_finite(policy, "An actor's policy")
    named = set(policy.domain.values)
    arms = mechanism.labels or (usual if named <= set(usual.values) else policy.domain)
    if arms.size < 2:
        raise ScmsimError(f"The policy of {name!r} names one arm only. List them all with arms=.")
    outside = f"but the arms of {name!r} are {listing(arms.values)}."
    policy = recoded(policy, arms, lambda value: f"The policy names {value!r}, {outside}")
    error = as_parameter(name, error)
    rule = "the probability of an error must lie in [0, 1]"
    follows = copy_of(policy, name)
    if _is_small([follows, error], arms):
        axes, (codes, errors), faults = tabulate.joined([follows, error])
        invalid = np.flatnonzero(~is_probability(errors)).tolist()
        faults = {cell: f"{name!r}: {rule}, not be {errors[cell]}." for cell in invalid} | faults
        if len(invalid) == len(errors):
            raise ScmsimError(faults[0])
        masses = noisy_masses(codes, errors.clip(0, 1), arms.size)
        return Node(name, arms, Draw(masses, False, faults), (mechanism.noise, *axes))

    def fill(out: Array, codes: Array, errors: Array) -> None:
        if len(bad := errors[~is_probability(errors)]):
            raise ScmsimError(f"{name!r}: {rule}, not be {bad[0]}.")
        out[...] = noisy_masses(codes, errors.clip(0, 1), arms.size)

    chances = Node(name, REAL, Apply(fill), (policy, error), arms.size)
    return Node(name, arms, Quantile(FAMILIES["Categorical"]), (mechanism.noise, chances))


def policy_of(actor: Node) -> Node:
    """What a `Noisy` actor would intend without errors."""
    below = actor.parents[1]
    return below.parents[0] if below.width else below
