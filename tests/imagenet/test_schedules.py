from collections import Counter
from random import Random

import pytest

from nevel.imagenet.schedules import (
    DeviceTraining,
    DeviceValidation,
    Team,
    WorkerTraining,
    WorkerValidation,
)


def epoch_of(schedule, epoch=0):
    return [schedule.shares(epoch, step) for step in range(schedule.steps(epoch))]


def real(steps, device=slice(None)):
    shares = [share for step in steps for share in step[device]]
    return [draw.record for draws, pad in shares for draw in draws[: len(draws) - pad]]


def pads(steps):
    return [[share.pad for share in step] for step in steps]


def random_teams():
    for random in map(Random, range(150)):
        workers, devices = random.randint(1, 5), random.randint(1, 3)
        teams = [Team(rank, workers, devices) for rank in range(workers)]
        yield random.randint(1, 60), teams, random.randint(devices, 12)


@pytest.mark.parametrize("kind", [WorkerValidation, DeviceValidation])
def test_validation_sees_each_record_once_in_equal_steps(kind):
    for records, teams, batch in random_teams():
        ranks = [epoch_of(kind(records, team, batch)) for team in teams]
        assert sorted(record for steps in ranks for record in real(steps)) == [*range(records)]
        shapes = {tuple(len(share.draws) for step in steps for share in step) for steps in ranks}
        assert len(shapes) == 1


def test_mxnet_s_ranks_take_equal_steps_and_stay_in_their_shards():
    for records, teams, batch in random_teams():
        size = -(-records // len(teams))
        for epoch in range(3):
            ranks = [epoch_of(WorkerTraining(records, team, batch), epoch) for team in teams]
            assert len(set(map(len, ranks))) == 1 and ranks[0]
            for rank, steps in enumerate(ranks):
                seen, shard = real(steps), range(records)[rank * size : (rank + 1) * size]
                assert len(set(seen)) == len(seen) > len(shard) - batch and set(seen) <= set(shard)
                assert epoch or len(seen) == len(shard)


def test_mxnet_s_last_batch_is_filled_from_the_next_pass():
    schedule = WorkerTraining(10, Team(0, 1, 1), 4)
    first, second, third = (epoch_of(schedule, epoch) for epoch in range(3))
    assert (pads(first), pads(second)) == ([[0], [0], [2]], [[0], [0]])
    borrowed = [draw.record for draw in first[-1][0].draws[2:]]
    assert sorted(borrowed + real(second)) == sorted(real(third)) == [*range(10)]
    assert real(first) != real(third) != sorted(real(third))


def test_padding_fills_the_last_devices_first():
    assert pads(epoch_of(WorkerValidation(15, Team(0, 1, 3), 12))) == [[0, 0, 0], [1, 4, 4]]
    (step,) = epoch_of(WorkerValidation(4, Team(0, 1, 3), 8))
    assert [(len(draws), pad) for draws, pad in step] == [(2, 0), (3, 1), (3, 3)]


def test_dali_s_devices_read_on_into_the_next_shard():
    schedule = DeviceTraining(24, Team(1, 2, 2), batch=3, seed=0, examples=24)
    for epoch, starts in enumerate([(12, 18), (18, 0), (0, 6)]):
        for device, start in enumerate(starts):
            seen = real(epoch_of(schedule, epoch), slice(device, device + 1))
            assert seen != sorted(seen) == [*range(start, start + 6)]


def test_dali_s_excess_counts_toward_the_next_epoch():
    schedule = DeviceTraining(23, Team(0, 1, 1), batch=4, seed=0, examples=10)
    assert [schedule.steps(epoch) for epoch in range(4)] == [3, 2, 3, 2]


def test_dali_s_ranks_take_equal_full_steps_and_favour_no_record():
    for records, teams, batch in random_teams():
        examples = records * batch * teams[0].devices * len(teams)  # once around, for each row
        ranks = [epoch_of(DeviceTraining(records, team, batch, 0, examples)) for team in teams]
        assert set(map(len, ranks)) == {records}
        counts = Counter(record for steps in ranks for record in real(steps))
        assert counts == dict.fromkeys(range(records), examples // records)
