"""Pearl, Causality: the axioms of counterfactuals, do-calculus, adjustment and bounds."""

import networkx as nx
from claims import cells, refuted, roles, same, separated, theorem
from hypothesis import assume, reject

from scmsim import Graph, ScmsimError, Under
from scmsim.testing import evidence, finite_models, graphs, interventions, linear_models

ANY = finite_models()
POSITIVE = finite_models(positive=True)
LINEAR = linear_models(positive=True)
WITH_W = finite_models(graphs(["X", "W", "Y"], others=1))


def set_x(world):
    return interventions(world, "X")


# The axioms


@theorem(world=ANY, x=lambda world: evidence(world, "X"))
def test_consistency(world, x):
    assert world.probability({Under("Y", x): 1, "Y": {0}}, given=x) == 0
    assert world.expectation(Under("Y", x), given=x) == same(world.expectation("Y", given=x))


@refuted(world=ANY, x=set_x)
def test_consistency_needs_the_treatment_to_be_the_actual_one(world, x):
    assert world.probability({Under("Y", x): 1, "Y": 0}) == 0


@theorem(world=WITH_W, x=set_x, w=lambda world, x: evidence(world, "W", do=x))
def test_composition(world, x, w):
    assert world.probability({Under("Y", x | w): 1, "Y": 0}, do=x, given=w) == 0


@refuted(world=WITH_W, x=set_x, w=lambda world: interventions(world, "W"))
def test_composition_needs_w_to_have_that_value_anyway(world, x, w):
    assert world.probability({Under("Y", x | w): 1, "Y": 0}, do=x) == 0


@theorem(world=ANY, x=set_x, rest=lambda world: interventions(world, exclude="X"), seen=evidence)
def test_effectiveness(world, x, rest, seen):
    assert world.probability(x, do=x | rest, factual=seen) == same(1)


# Independence, and the three rules. Each says that P(y | do(x), w) is unmoved by something of z.


def rule_1(graph, x, y, z, w):
    return separated(graph, [y], [z], x + w, no_arrows_into=x)


def rule_2(graph, x, y, z, w):
    return separated(graph, [y], [z], x + w, no_arrows_into=x, no_arrows_from=[z])


def rule_3(graph, x, y, z, w):
    without_x = nx.restricted_view(graph, (), list(graph.in_edges(x)))
    causes_w = nx.descendants(without_x, z) & set(w)
    return separated(graph, [y], [z], x + w, no_arrows_into=x if causes_w else [*x, z])


def rule_3_even_if_z_causes_w(graph, x, y, z, w):
    return separated(graph, [y], [z], x + w, no_arrows_into=[*x, z])


def no_direct_edge(graph, x, y, z, w):
    return not graph.has_edge(y, z) and not graph.has_edge(z, y)


def where(premise, models=POSITIVE):
    return {
        "world": models,
        "names": lambda world: roles(world, premise),
        "x": lambda world, names: interventions(world, names[0]),
        "z": lambda world, names: interventions(world, names[2]),
        "w": lambda world, names: interventions(world, names[3]),
    }


def seeing_z_tells_nothing(world, names, x, z, w):
    mean = world.expectation(names[1], do=x, given=w)
    assert world.expectation(names[1], do=x, given=w | z) == same(mean)


def doing_z_is_seeing_it(world, names, x, z, w):
    mean = world.expectation(names[1], do=x, given=w | z)
    assert world.expectation(names[1], do=x | z, given=w) == same(mean)


def doing_z_changes_nothing(world, names, x, z, w):
    mean = world.expectation(names[1], do=x, given=w)
    assert world.expectation(names[1], do=x | z, given=w) == same(mean)


test_rule_1 = theorem(**where(rule_1))(seeing_z_tells_nothing)
test_rule_2 = theorem(**where(rule_2))(doing_z_is_seeing_it)
test_rule_3 = theorem(**where(rule_3))(doing_z_changes_nothing)
test_rule_1_in_linear_models = theorem(**where(rule_1, LINEAR))(seeing_z_tells_nothing)
test_rule_2_in_linear_models = theorem(**where(rule_2, LINEAR))(doing_z_is_seeing_it)
test_rule_3_in_linear_models = theorem(**where(rule_3, LINEAR))(doing_z_changes_nothing)

test_rule_1_needs_its_premise = refuted(**where(no_direct_edge))(seeing_z_tells_nothing)
test_rule_2_needs_its_premise = refuted(**where(no_direct_edge))(doing_z_is_seeing_it)
test_rule_3_must_spare_the_causes_of_w = refuted(
    **where(rule_3_even_if_z_causes_w, linear_models("Y <-> Z -> W", positive=True))
)(doing_z_changes_nothing)


def others(world):
    return evidence(world, exclude=["X", "Y"])


def independent(world, z):
    x, y = (world.probability({name: 1}, given=z) for name in "XY")
    return world.probability({"X": 1, "Y": 1}, given=z) == same(x * y)


@theorem(world=ANY, z=others)
def test_d_separation_implies_independence(world, z):
    assume(world.d_separated("X", "Y", given=list(z)))
    assert independent(world, z)


@refuted(world=finite_models("X -> C <- Y"), z=others)
def test_independence_does_not_survive_a_collider(world, z):
    assert independent(world, z)


# Adjustment


def adjusted(world, x, names):
    return sum(p * world.probability({"Y": 1}, given=x | z) for z, p in cells(world, names))


def some_others(world):
    return others(world).map(list)


@theorem(world=POSITIVE, x=set_x, names=some_others)
def test_back_door(world, x, names):
    assume(nx.descendants(world.graph, "X").isdisjoint(names))
    assume(separated(world.graph, "X", "Y", names, no_arrows_from="X"))
    assert adjusted(world, x, names) == same(world.probability({"Y": 1}, do=x))


@theorem(world=finite_models(graphs(["Z", "X", "Y"], others=1), positive=True), x=set_x)
def test_each_adjustment_set_adjusts(world, x):
    assume(sets := world.adjustment_sets("X", "Y"))
    for names in sets:
        assert adjusted(world, x, sorted(names)) == same(world.probability({"Y": 1}, do=x))


@refuted(world=finite_models("X -> Y, X <-> C <-> Y", positive=True), x=set_x)
def test_adjusting_for_a_collider(world, x):
    assert adjusted(world, x, ["C"]) == same(world.probability({"Y": 1}, do=x))


def front_door(world, x):
    total = sum(p * adjusted(world, m, ["X"]) for m, p in cells(world, ["M"], given=x))
    assert total == same(world.probability({"Y": 1}, do=x))


def on(arrows):
    return {"world": finite_models(arrows, positive=True), "x": set_x}


test_front_door = theorem(**on("X -> M -> Y, X <-> Y"))(front_door)
test_front_door_needs_no_direct_effect = refuted(**on("X -> M -> Y, X -> Y, X <-> Y"))(front_door)
test_front_door_needs_a_clean_mediator = refuted(**on("X -> M -> Y, X <-> Y <-> M"))(front_door)


# Tian and Pearl 2000


def pns_and_its_bounds(world):
    """From experiments alone, and with observations too."""
    treated, control = (world.probability({"Y": 1}, do={"X": x}) for x in (1, 0))
    y, seen = world.probability({"Y": 1}), {(c["X"], c["Y"]): p for c, p in cells(world, "XY")}
    p = [[seen.get((x, y), 0) for y in (0, 1)] for x in (0, 1)]
    low = max(0, treated - control, y - control, treated - y)
    high = min(treated, 1 - control, p[1][1] + p[0][0], treated - control + p[1][0] + p[0][1])
    return world.probability({Under("Y", X=1): 1, Under("Y", X=0): 0}), low, high


@theorem(world=finite_models(states=2))
def test_the_bounds_on_pns(world):
    pns, low, high = pns_and_its_bounds(world)
    assert low - 1e-9 <= pns <= high + 1e-9


def pns_is_its_lower_bound(world):
    pns, low, _ = pns_and_its_bounds(world)
    assert pns == same(low)


test_monotonicity_identifies_pns = theorem(world=finite_models("X -> Y", states=2, monotone=True))(
    pns_is_its_lower_bound
)
test_pns_needs_monotonicity = refuted(world=finite_models("X -> Y", states=2))(
    pns_is_its_lower_bound
)


# Identification


def by_formula(graph, world, x):
    try:
        formula = Graph(graph).identify("Y", do="X")
    except ScmsimError:
        reject()
    return formula.probability(world, {"Y": 1}, do=x)


CONFOUNDED = finite_models(graphs(others=3, confounders=3), positive=True)


@theorem(world=CONFOUNDED, x=set_x)
def test_an_identified_formula_gives_the_effect(world, x):
    assert by_formula(world, world, x) == same(world.probability({"Y": 1}, do=x))


@refuted(world=CONFOUNDED, x=set_x)
def test_a_formula_needs_every_hidden_cause_to_be_in_the_graph(world, x):
    assert by_formula(world.latent_projection()[0], world, x) == same(
        world.probability({"Y": 1}, do=x)
    )
