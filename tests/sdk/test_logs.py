from datetime import date

import gymnasium
import numpy as np
import pandas as pd
import pytest

from mdpserve import files
from mdpserve.building.steps import experience_from_text_rows
from mdpserve.errors import InvalidInput
from mdpserve.experience import Experience
from mdpserve.model import Model
from tests.sdk.support import episodes, outcomes

ENDED = [("a", "go", 1, "b", False), ("b", "go", 2, None, True)]
CUT_OFF = [("b", "go", 3, "a", False), ("a", "stay", 4, None, False)]


@pytest.fixture
def read(tmp_path):
    def read(*lines, **options):
        path = tmp_path / "log.csv"
        path.write_text("\n".join(lines))
        return episodes(files.read(path, **options))

    return read


def test_interleaved_episodes_get_their_next_states(read):
    rows = "x,a,go,1,no", "y,b,go,3,no", "x,b,go,2,yes", "y,a,stay,4,no"
    assert read("episode,state,action,reward,done", *rows) == [ENDED, CUT_OFF]


@pytest.mark.parametrize(
    "times",
    [
        ["9", "10"],
        ["0.5", "1e3"],
        ["1700000000000000001", "1700000000000000002"],
        ["2024-01-31", "2024-02-01"],
        ["2024-01-31T10:00:00+02:00", "2024-01-31T09:00:00+00:00"],
        ["2024-01-31 10:00:00", "2024-01-31 10:00:00.5"],
        ["31/01/2024 9:30", "01/02/2024 9:30"],
        ["1/31/2024 11:30 AM", "1/31/2024 1:30 PM"],
        ["01/02/2024", "01/03/2024"],
        ["31 Jan 2024", "1 Feb 2024"],
    ],
)
def test_unsorted_rows_follow_their_order_column(times, read):
    early, late = times
    rows = (
        f"x,{late},b,go,2,1",
        f"y,{late},a,stay,4,0",
        f"y,{early},b,go,3,0",
        f"x,{early},a,go,1,0",
    )
    header = "user,when,state,action,reward,terminated"
    assert read(header, *rows, episode="user", order="when") == [ENDED, CUT_OFF]


def test_a_step_column_needs_no_naming(read):
    assert read("episode,step,s,a,r,done", "x,1,b,go,2,1", "x,0,a,go,1,0") == [ENDED]
    rows = "0,b,go,3,0", "1,a,stay,4,0", "0,a,go,1,0", "1,b,go,2,1"
    assert read("step,s,a,r,done", *rows) == [CUT_OFF, ENDED]


def test_a_time_that_is_a_duration_does_not_reorder_rows_that_chain(read):
    assert read("episode,time,s,a,r,next_state,done", "x,9,a,go,1,b,0", "x,3,b,go,2,,1") == [ENDED]


def test_a_closing_observation_is_the_last_next_state(read):
    rows = "x,a,go,1,0", "x,end,,,1", "y,a,go,2,0", "y,b,,,0"
    assert read("episode,state,action,reward,done", *rows) == [
        [("a", "go", 1, "end", True)],
        [("a", "go", 2, "b", False)],
    ]


@pytest.mark.parametrize(
    ("flags", "values", "terminated"),
    [
        ("done,truncated", "1,1", False),
        ("done,truncated", "1,0", True),
        ("terminated,truncated", "1,1", True),
        ("terminated,truncated", "0,1", False),
        ("terminated,done", "0,1", False),
    ],
)
def test_being_cut_off_is_not_terminating(flags, values, terminated, read):
    first, _ = read(f"state,action,reward,{flags}", f"a,go,1,{values}", "b,go,1,0,0")
    assert first == [("a", "go", 1, None, terminated)]


def test_a_gap_cuts_the_episode_and_keeps_every_row(read):
    rows = "x,a,go,1,b", "x,c,go,2,a", "x,a,go,3,b"
    assert read("episode,state,action,reward,next_state", *rows) == [
        [("a", "go", 1, "b", False)],
        [("c", "go", 2, "a", False), ("a", "go", 3, "b", False)],
    ]


def test_a_state_in_several_columns(read):
    rows = "1,3,gold,go,1", "1,4,007,go,2"
    assert read("episode,Age,Tier,action,reward", *rows, state=["age", "tier"]) == [
        [((3, "gold"), "go", 1, (4, "007"), False), ((4, "007"), "go", 2, None, False)]
    ]


def test_next_states_that_pandas_made_floats(tmp_path):
    frame = pd.DataFrame({"episode": 1, "state": [3, 5], "action": 0, "reward": 1.0})
    frame["next_state"] = frame.state.shift(-1)
    frame.to_csv(tmp_path / "log.csv")
    for log in Experience.from_frame(frame), Experience.read(tmp_path / "log.csv"):
        assert episodes(log) == [[(3, 0, 1, 5, False), (5, 0, 1, None, False)]]


def test_a_log_may_record_its_actions_probabilities(read):
    header = "episode,state,action,probability,reward,next_state"
    assert read(header, "1,a,go,0.5,1,b") == [ENDED[:1]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["episode,s,a,r,done", "1,a,go,1,1", "1,b,go,1,0"], "line 2 ends .* goes on at line 3"),
        (["user,s,a,r", "1,a,go,1", "2,b,go,1"], "if one of 'user'"),
        (["episode,s,a,r,done", "1,a,go,1,maybe"], "line 2, column 'done': 'maybe'"),
        (["episode,s,a,r", "1,a,go,"], "line 2, column 'r': the cell is empty"),
        (["episode,s,a,r", "1,a,,1", "1,b,go,1"], "line 2 has no action"),
        (["episode,s,a,r", "1,a,go,1", ",b,go,1"], "line 3, column 'episode'"),
        (["episode,s,a,r", "1,low,go,1", "1,Low,go,1", "1,low,go,1"], "line 3.*'Low' looks like"),
        (["episode,t,s,a,r", "1,2,a,go,1", "1,1,a,go,1", "1,2,b,go,1"], "line 2 and line 4"),
        (["episode,t,s,a,r", "1,01/02/2024,a,go,1", "1,02/01/2024,b,go,1"], "day or the month"),
        (["episode,time,s,a,r", "1,9,a,go,1", "1,3,b,go,1"], "may be a duration"),
        (["episode,week,s,a,r", "1,52,a,go,1", "1,1,b,go,1"], "'week', which may .* come round"),
        (["episode,s,a,r,is_last", "1,a,go,1,0", "2,a,go,1,0", "1,b,go,1,1"], "'is_last' is true"),
        (["t,s,a,r,to,lost", "0,a,go,1,b,no", "1,b,go,1,c,yes", "0,a,go,1,b,no"], "'lost' is true"),
        (["episode,t,s,a,r", "1,soon,a,go,1"], "'soon' cannot order"),
    ],
)
def test_a_doubtful_log_is_refused_with_its_cause(lines, message, read):
    with pytest.raises(InvalidInput, match=message):
        read(*lines)


@pytest.mark.parametrize("name", ["terminate", "is_terminated", "finished"])
def test_other_names_for_an_ending(name, read):
    assert read(f"episode,week,s,a,r,{name}", "x,1,a,go,1,0", "x,2,b,go,2,1") == [ENDED]


def test_an_unused_flag_is_in_doubt_only_if_it_marks_last_rows():
    def read(churned, **options):
        columns = {"episode": 1, "s": ["a", "b"], "a": "go", "r": [1, 2], "churned": churned}
        return Experience.from_frame(pd.DataFrame(columns), **options)

    with pytest.raises(InvalidInput, match=r"'churned' is true only .* give terminated=None"):
        read([False, True])
    assert episodes(read([False, True], terminated="churned")) == [ENDED]
    for log in read([0, 1], terminated=None), read([1, 1]), read([0, 0]), read([0, 2]):
        assert (log.arrays.terminated.any(), log.unused_columns) == (False, ("churned",))


def test_arrays():
    rewards = np.array([1.0, 2])
    log = Experience.from_arrays(np.array([[0, 1], [2, 3]]), [7, 8], rewards, done=[False, True])
    rewards[0] = 9
    assert episodes(log) == [[((0, 1), 7, 1, (2, 3), False), ((2, 3), 8, 2, None, True)]]
    with pytest.raises(InvalidInput, match="differ in length: state 2, action 1"):
        Experience.from_arrays([0, 1], [0], [1, 1])


@pytest.mark.parametrize(
    "times",
    [
        pd.to_datetime(["2024-02-01", "2024-01-31"]),
        pd.to_datetime(["2024-02-01", "2024-01-31"], utc=True),
        np.array(["2024-02-01", "2024-01-31"], "datetime64[D]"),
        [date(2024, 2, 1), date(2024, 1, 31)],
        pd.to_timedelta([10, 9], "s"),
    ],
)
def test_times_in_memory(times):
    log = Experience.from_arrays(["b", "a"], ["go"] * 2, [2, 1], done=[1, 0], order=times)
    assert episodes(log) == [ENDED]


def test_hand_typed_steps():
    columns = "xyxy", "abba", ["go", "go", "go", "stay"], [1, 3, 2, 4], [""] * 4, [0, 0, 1, 0]
    log = experience_from_text_rows(*columns)
    assert episodes(log) == [ENDED, CUT_OFF]
    counts = "rows", "terminated_episodes", "pairs_seen", "rows_without_next_state"
    assert [log.summary()[name] for name in counts] == [4, 1, 3, 1]


def test_collected_steps_are_the_environments_own():
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=5)
    log = Experience.collect(env, episodes=50, seed=1)
    possible = {(s, a, r, to, end) for s, a, to, _, r, end in outcomes(Model.from_gymnasium(env))}
    assert {step for episode in episodes(log) for step in episode} <= possible
    assert (log.arrays.episode_count, log.states) == (50, range(16))
    assert {len(episode) for episode in episodes(log) if not episode[-1][4]} == {5}
    assert log == Experience.collect(env, episodes=50, seed=1)
    assert log != Experience.collect(env, episodes=50, seed=2)


def test_collecting_tuples_under_a_given_policy():
    env = gymnasium.make("Blackjack-v1")
    log = Experience.collect(env, steps=200, policy=lambda hand: int(hand[0] < 17), seed=0)
    steps = [step for episode in episodes(log) for step in episode]
    assert len(steps) == 200
    assert all(len(hand) == 3 and hit == (hand[0] < 17) for hand, hit, *_ in steps)


def test_collecting_under_a_stochastic_policy_that_never_finishes():
    policy = {state: {0: 0.9, 3: 0.1} for state in range(48)}
    env = gymnasium.make("CliffWalking-v1")
    log = Experience.collect(env, episodes=2, policy=policy, max_episode_steps=500, seed=0)
    assert np.bincount(log.arrays.actions) == pytest.approx([900, 0, 0, 100], abs=30)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("CartPole-v1", {"steps": 1}, "not discrete"),
        ("FrozenLake-v1", {}, "episodes or steps"),
        ("FrozenLake-v1", {"steps": 1, "policy": {}}, "no action for state 0"),
        ("FrozenLake-v1", {"steps": 1, "policy": {0: 9}}, "gives 9"),
    ],
)
def test_what_cannot_be_collected_is_explained(name, options, message):
    with pytest.raises(InvalidInput, match=message):
        Experience.collect(gymnasium.make(name), **options)
