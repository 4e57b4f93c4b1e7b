import pytest

from mdpserve import examples
from mdpserve.errors import InvalidInput
from mdpserve.model import Model
from tests.reference import expected, model_file
from tests.sdk.support import outcomes, utilities


def test_the_default_grid_is_the_textbooks():
    def chances(model, name):
        return {(name(s), a, name(to), r): p for s, a, to, p, r, _ in outcomes(model)}

    ours = chances(examples.grid_world(), lambda square: "x{}y{}".format(*square))
    assert ours == pytest.approx(chances(Model.read(model_file("aima_4x3_4e")), str))


def test_a_map_without_spaces():
    model = examples.grid_world("S#5\n...", slip=0, living_reward=-1)
    assert utilities(model, 1)[1, 2] == 2
    assert (model.arrays.start[model.states.find((1, 2))], model.terminal_states) == (1, [(3, 2)])


@pytest.mark.parametrize(("layout", "message"), [(". .\n.", "row 2"), (". G", "'G'")])
def test_a_bad_map_is_explained(layout, message):
    with pytest.raises(InvalidInput, match=message):
        examples.grid_world(layout)


@pytest.mark.parametrize(
    ("build", "case", "prefix"),
    [
        (examples.forest, "mdptoolbox_forest", "age"),
        (examples.inventory, "puterman_inventory", "stock"),
        (examples.gambler, "sutton_gambler", "capital"),
    ],
)
def test_defaults_give_the_published_answers(build, case, prefix):
    options = expected(case)["options"]
    values = utilities(build(), options["discount"], options.get("horizon", 500))
    named = {f"{prefix}{state}": value for state, value in values.items()}
    assert named == pytest.approx(expected(case)["utilities"])


def test_car_rental_spans_the_books_utilities():
    values = utilities(examples.car_rental(), 0.9, 80)
    assert (values[0, 0], values[20, 20]) == pytest.approx((421.4, 637.0), abs=0.2)
