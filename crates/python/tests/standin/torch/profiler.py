import enum
import json

from . import cuda

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU CUDA")


class profile:
    def __init__(self, activities):
        assert ProfilerActivity.CUDA in activities
        self.events = []

    def __enter__(self):
        for context in cuda.contexts.values():
            context.start_tracing()
        return self

    def __exit__(self, *_):
        for index, context in cuda.contexts.items():
            cuda.synchronize(index)
            for name, before, after in context.traced:
                start_us, end_us = context.time_us(before), context.time_us(after)
                arguments = {"device": index, "stream": 7, "correlation": len(self.events)}
                event = {"ph": "X", "cat": "kernel", "name": name, "pid": index, "tid": 7, "args": arguments}
                self.events.append({**event, "ts": start_us, "dur": end_us - start_us})
            context.traced = None

    def export_chrome_trace(self, path):
        with open(path, "w") as file:
            json.dump({"schemaVersion": 1, "traceEvents": self.events}, file)
