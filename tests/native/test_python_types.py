import gc
import pickle

import pytest

from npubench.native.python import QuerySample, QuerySampleResponse


def test_objects_keep_their_fields_while_blocks_of_them_come_and_go():
    for _ in range(2):
        responses = [QuerySampleResponse(i, i + 1, i + 2, -i) for i in range(40_000)]
        del responses[::2]
        responses += [QuerySampleResponse() for _ in range(30_000)]
        fields = [(each.id, each.data, each.size, each.n_tokens) for each in responses]
        assert fields == [(i, i + 1, i + 2, -i) for i in range(1, 40_000, 2)] + [(0, 0, 0, 0)] * 30_000
        del responses


class Tagged(QuerySample):
    pass


def test_a_subclass_works_and_cannot_trade_places_with_its_base():
    tagged = Tagged(1, 2)
    tagged.itself = tagged
    assert pickle.loads(pickle.dumps(tagged)).index == 2
    with pytest.raises(TypeError):
        tagged.__class__ = QuerySample
    del tagged
    assert gc.collect() >= 1
