"""A system that answers at once and notes what it was asked, through either load generator's API."""

import ctypes
import json


class Harness:
    def __init__(self, api, case, folder):
        self.api, self.folder = api, folder
        self.has_tokens = case["settings"].get("use_token_latencies", False)
        self.sends_first_token = self.has_tokens and case["settings"]["scenario"] != "Offline"
        self.answers = (ctypes.c_uint32 * case["total"])(*range(case["total"]))
        self.sets = []

    def load(self, indices):
        self.sets.append({"loaded": list(indices), "issued": [], "flushes": 0})

    def unload(self, indices):
        self.sets[-1]["unloaded"] = list(indices)

    def flush(self):
        self.sets[-1]["flushes"] += 1

    def issue(self, samples):
        self.sets[-1]["issued"].extend(sample.index for sample in samples)
        for sample in samples:
            address = ctypes.addressof(self.answers) + 4 * sample.index
            if self.sends_first_token:
                self.api.FirstTokenComplete([self.api.QuerySampleResponse(sample.id, address, 1)])
            tokens = token_count(sample.index) if self.has_tokens else 0
            self.api.QuerySamplesComplete([self.api.QuerySampleResponse(sample.id, address, 4, tokens)])

    def save(self):
        (self.folder / "sets.json").write_text(json.dumps(self.sets))


def token_count(index):
    return 2 + index % 5
