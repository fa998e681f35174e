"""The learner's curve must read as if the server had made it, from every event as it came."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from learner.progress import curve
from learner.progress.cohorts import CohortTracker
from learner.progress.counters import Progress
from learner.progress.curve_feed import CurveFeed
from learner.progress.episode_reader import EpisodeReader
from sluice_client.errors import Unavailable
from sluice_client.wire.episodes import EpisodeEvent, EventKind, LogHeader
from tests.support.server_states import server_state


class Server:
    """Stands in for a server, and for the connection to it."""

    def __init__(self, events_kept=4096):
        self.server_id = 1
        self.events = []
        self.is_up = True
        self.log_reads = 0
        self._events_kept = events_kept

    def play(self, total_reward, episodes=4):
        """Logs that many episodes of one environment. Four make a cohort."""
        for _ in range(episodes):
            self.events.append(EpisodeEvent(EventKind.BEGAN, writer=1))
            self.events.append(EpisodeEvent(EventKind.ENDED, writer=1, total_reward=total_reward))

    def restart(self):
        self.server_id += 1
        self.events = []

    def state(self):
        return server_state(server_id=self.server_id, episode_events=len(self.events))

    def read_log(self):
        if not self.is_up:
            raise Unavailable("The server is down.")
        self.log_reads += 1
        first_event = max(len(self.events) - self._events_kept, 0)
        header = LogHeader(server_id=self.server_id, first_event=first_event)
        return header, b"".join(event.pack() for event in self.events[first_event:])


class Learner:
    def __init__(self, *servers):
        self.progress = Progress()
        self.feed = CurveFeed(self.progress, states_of(servers), Server.read_log)

    def returns_after_reading(self, *servers):
        self.feed.update(states_of(servers))
        return [cohort.mean_return for cohort in self.progress.cohorts]


def states_of(servers):
    return {server: server.state() for server in servers}


def test_each_cohort_counts_once_and_a_log_without_news_is_not_fetched():
    server = Server()
    learner = Learner(server)
    server.play(1)
    assert learner.returns_after_reading(server) == [1]
    assert learner.returns_after_reading(server) == [1]
    assert server.log_reads == 1
    server.play(2)
    assert learner.returns_after_reading(server) == [1, 2]


def test_a_restarted_learner_skips_complete_cohorts_and_finishes_the_one_under_way():
    server = Server()
    server.play(1)
    server.play(2, episodes=3)
    learner = Learner(server)
    server.play(6, episodes=1)
    assert learner.returns_after_reading(server) == [3]


def test_a_restarted_server_counts_from_its_first_event_without_the_old_open_cohort():
    server = Server()
    server.play(1, episodes=8)
    learner = Learner(server)
    server.play(2, episodes=6)
    assert learner.returns_after_reading(server) == [2]
    server.restart()
    server.play(3)
    assert learner.returns_after_reading(server) == [2, 3]


def test_shards_make_cohorts_of_their_own_and_one_that_was_away_catches_up():
    first = Server()
    second = Server()
    learner = Learner(first, second)
    first.play(1, episodes=2)
    second.play(10, episodes=2)
    assert learner.returns_after_reading(first, second) == []
    first.play(1, episodes=2)
    second.play(10, episodes=2)
    assert learner.returns_after_reading(first) == [1]
    assert learner.returns_after_reading(first, second) == [1, 10]


def test_a_shard_that_joins_late_brings_only_the_cohorts_that_complete_afterwards():
    late = Server()
    late.play(1)
    learner = Learner()
    assert learner.returns_after_reading(late) == []
    late.play(2)
    assert learner.returns_after_reading(late) == [2]


def test_a_log_that_could_not_be_fetched_is_read_at_the_next_update():
    server = Server()
    learner = Learner(server)
    server.play(1)
    server.is_up = False
    assert learner.returns_after_reading(server) == []
    server.is_up = True
    assert learner.returns_after_reading(server) == [1]


def test_the_curve_does_not_run_ahead_of_the_state_whose_steps_it_is_logged_with():
    server = Server()
    learner = Learner(server)
    server.play(1)
    states = states_of([server])
    server.play(2)
    learner.feed.update(states)
    assert curve.mean_return(learner.progress) == 1
    assert learner.returns_after_reading(server) == [1, 2]


def test_a_server_that_restarts_between_its_state_and_its_log_is_counted_once():
    server = Server()
    learner = Learner(server)
    server.play(1)
    states = states_of([server])
    server.restart()
    server.play(2)
    learner.feed.update(states)
    assert learner.returns_after_reading(server) == [2]


def test_an_episode_whose_end_has_left_the_log_does_not_hold_the_curve_up():
    server = Server(events_kept=8)
    learner = Learner(server)
    server.events.append(EpisodeEvent(EventKind.BEGAN, writer=2))
    assert learner.returns_after_reading(server) == []
    server.events.append(EpisodeEvent(EventKind.ENDED, writer=2, total_reward=99))
    server.play(1)
    assert learner.returns_after_reading(server) == [1]


def test_missed_events_are_reported_once(caplog):
    server = Server(events_kept=8)
    learner = Learner(server)
    for _ in range(2):
        server.play(1, episodes=5)
        learner.returns_after_reading(server)
    assert caplog.text.count("the training curve leaves some out") == 1


def test_events_that_were_dropped_before_the_learner_started_are_not_missed(caplog):
    server = Server(events_kept=8)
    server.play(1, episodes=20)
    learner = Learner(server)
    server.play(2)
    assert learner.returns_after_reading(server) == [2]
    assert caplog.text == ""


def test_a_server_of_the_first_release_is_reported_once(caplog):
    server = Server()
    learner = Learner(server)
    state = server_state(server_id=server.server_id, cohorts=({"episodes": 4},))
    learner.feed.update({server: state})
    learner.feed.update({server: state})
    assert caplog.text.count("Upgrade the server") == 1


def test_a_log_that_has_dropped_only_what_was_read_loses_no_episode(caplog):
    server = Server(events_kept=4)
    learner = Learner(server)
    server.play(1, episodes=2)
    assert learner.returns_after_reading(server) == []
    server.play(3, episodes=2)
    assert learner.returns_after_reading(server) == [2]
    assert caplog.text == ""


def random_events(random, count):
    """Events of two writers with three environments each, which now and then go away."""
    running = set()
    for _ in range(count):
        writer = random.randrange(2)
        env = random.randrange(3)
        if random.random() < 0.02:
            running = {key for key in running if key[0] != writer}
            yield EpisodeEvent(EventKind.ABANDONED, writer)
        elif (writer, env) in running:
            running.remove((writer, env))
            yield EpisodeEvent(EventKind.ENDED, writer, env, total_reward=random.random())
        else:
            running.add((writer, env))
            yield EpisodeEvent(EventKind.BEGAN, writer, env, live_envs=6)


@settings(max_examples=40)
@given(seed=st.integers(0, 2**16), events_before=st.integers(0, 30))
def test_cohorts_do_not_depend_on_when_the_learner_starts_or_reads(seed, events_before):
    random = Random(seed)
    events = list(random_events(random, 200))
    tracker = CohortTracker()
    completed = [tracker.add(event) for event in events]
    expected = [cohort for cohorts in completed[events_before:] for cohort in cohorts]

    server = Server(events_kept=60)
    server.events = events[:events_before]
    reader = EpisodeReader(server.state())
    cohorts = []
    while len(server.events) < len(events):
        server.events = events[: len(server.events) + random.randint(1, 30)]
        cohorts += reader.read(server.state(), *server.read_log())
    assert cohorts == expected
