"""Each kind of client works, and each of the soak's checks can fail."""

import signal
import socket
from collections import Counter
from dataclasses import replace

import numpy as np
import opserve
import pytest

from tests.support.models import add_model, plus
from tests.support.server import HOST, eventually

from . import checks, expected, run
from .checks import Period, Sample
from .load import KINDS, Kind, Role, Tally, run_client

BY_NAME = {kind.name: kind for kind in KINDS}
PERIODS = [Period(0, 3), Period(3, 6)]


@pytest.fixture
def soaked(tmp_path):
    with run.soaked_server(tmp_path, large_bytes=1 << 20) as server_and_target:
        yield server_and_target


def tally_of(name, target, outcomes):
    kind = replace(BY_NAME[name], pause_seconds=0)
    return run_client(kind, target, 0, 0, lambda tally: len(tally.times) < outcomes)


def test_there_are_64_ordinary_clients():
    assert sum(kind.clients for kind in KINDS if kind.role is Role.ORDINARY) == 64


@pytest.mark.parametrize("name", BY_NAME)
def test_a_sound_server_satisfies(soaked, name):
    outcomes = 2 if name in ("large tensors", "killed processes") else 16
    tally = tally_of(name, soaked[1], outcomes)
    assert (tally.faults, tally.outcomes.total()) == ([], outcomes)


@pytest.mark.parametrize("name", ["grpc inferences", "rest inferences"])
def test_wrong_weights_are_a_fault(soaked, name):
    server, target = soaked
    for model in expected.SWAPPED:
        add_model(target.repository, model, None, plus(3))
        token = {"authorization": f"Bearer {target.tokens[0]}"}
        assert server.rest(f"/v2/repository/models/{model}/load", {}, token).status == 200
    assert "WrongAnswer" in next(checks.faults([tally_of(name, target, 16)]))


@pytest.mark.parametrize("got", [[1.0, 2.5], [1.0, np.nan], [1.0, 3.0], [[1.0, 2.0]], [1, 2]])
def test_an_answer_must_be_wholly_one_of_the_right_ones(got):
    with pytest.raises(expected.WrongAnswer):
        expected.expect(got, np.array([1.0, 2.0]), np.array([2.0, 3.0]), atol=0.1)


def test_a_request_that_should_have_been_refused_is_a_fault(soaked, start):
    target = replace(soaked[1], grpc=start().grpc)  # It asks for no token.
    assert "for UNAUTHENTICATED" in tally_of("wrong tokens", target, 4).faults[0]


def test_a_crash_fails_the_soak(soaked, monkeypatch):
    server, target = soaked
    run_clients = run.run_clients

    def kill_first(*arguments):
        server.process.send_signal(signal.SIGKILL)
        return run_clients(*arguments)

    monkeypatch.setattr(run, "run_clients", kill_first)
    (failure,) = run.soak(server, target, seconds=1, seed=0)
    assert "ended with status -9" in failure


@pytest.mark.parametrize(
    ("role", "lost"),
    [
        (Role.GREEDY, []),
        (Role.ORDINARY, ["QUEUE_FULL"]),
        (Role.BYSTANDER, ["OUT_OF_MEMORY", "QUEUE_FULL"]),
    ],
)
def test_a_refusal_that_a_client_has_not_earned_fails_it(soaked, role, lost):
    reasons = ["QUEUE_FULL", "OUT_OF_MEMORY"]

    def refused(_):
        raise opserve.Error("no room", reasons.pop())

    tally = run_client(Kind(refused, 1, 0, role), soaked[1], 0, 0, lambda _: bool(reasons))
    assert list(checks.lost_calls([tally])) == [
        f"the clients of refused lost 1 calls to {reason}" for reason in lost
    ]


def test_a_peak_far_past_the_limits_fails_it():
    assert not list(checks.overshoot(1500, 1280))
    assert "peaked at 1600 MiB" in next(checks.overshoot(1600, 1280))


def test_a_client_that_makes_no_progress_fails_it():
    tallies = [Tally("busy", times=[1, 4]), Tally("starved", times=[1, 2, 7])]
    assert list(checks.stalls(tallies, PERIODS)) == [
        "a client of starved made no progress in period 2"
    ]


def test_a_greedy_client_has_two_periods_to_make_progress():
    assert not list(checks.stalls([Tally("slow links", times=[1])], PERIODS))
    assert list(checks.stalls([Tally("slow links", times=[7])], PERIODS))


def test_a_kind_of_client_that_is_always_refused_fails_it():
    tallies = [Tally("lucky", Counter(right=1)), Tally("lucky"), Tally("refused", times=[1, 4])]
    assert list(checks.never_served(tallies)) == ["the clients of refused were never served"]


@pytest.mark.parametrize("gauge", checks.GAUGES)
def test_growth_fails_it_and_a_spike_does_not(gauge):
    def failures(*values):
        samples = [replace(Sample(t, 1, 1, 1), **{gauge: v}) for t, v in enumerate(values)]
        return list(checks.growth(samples, PERIODS))

    assert failures(50, 100, 100, 105, 300, 105) == []
    assert failures(50, 100, 100, 100, 115, 115) == [f"{gauge} grew from 100 to 115"]
    assert bool(failures(50, 50, 100, 100, 100, 100)) == (gauge != "threads")


def test_whatever_is_left_behind_fails_it(soaked):
    server, target = soaked
    before = run.holdings(server)
    with (
        opserve.Client(target.grpc, token=target.tokens[0]) as client,
        socket.create_connection((HOST, int(target.http.partition(":")[2]))),
    ):
        held = client.tensor(np.ones(1 << 20))
        left = " ".join(checks.leftovers(before, run.holdings(server)))
        assert all(word in left for word in ("descriptors", "sessions", "resident", "memory_used"))
        del held
    eventually(lambda: not list(checks.leftovers(before, run.holdings(server))))
