import ctypes
import time
import types
import uuid
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p

BLOCKS = 132
THREADS = 512
# Each kernel's trips, and what it does to eight registers on each.
KERNELS = {"gemm": (80_000, "fma.rn.f32 x{0}, x{0}, x{0}, x{1};"), "relu": (10_000, "max.f32 x{0}, x{1}, x{0};")}

contexts = {}


def ptx(name):
    trips, step = KERNELS[name]
    registers = range(8)
    return f"""
        .version 7.8
        .target sm_70
        .address_size 64
        .visible .entry {name}(.param .u64 data) {{
            .reg .f32 x<8>; .reg .u32 trip; .reg .u64 at; .reg .pred again;
            ld.param.u64 at, [data];
            {"".join(f"ld.global.f32 x{n}, [at+{4 * n}];" for n in registers)}
            mov.u32 trip, 0;
        next:
            {4 * "".join(step.format(n, (n + 1) % 8) for n in registers)}
            add.u32 trip, trip, 1; setp.lt.u32 again, trip, {trips};
            @again bra next;
            {"".join(f"st.global.f32 [at+{4 * n}], x{n};" for n in registers)}
            ret;
        }}"""


def call(name, *arguments):
    status = getattr(ctypes.CDLL("libcuda.so"), name)(*arguments)
    if status:
        raise RuntimeError(f"CUDA error {status} in {name}")


class Context:
    def __init__(self, index):
        self.handle = c_void_p()
        call("cuDevicePrimaryCtxRetain", byref(self.handle), index)
        call("cuCtxSetCurrent", self.handle)
        self.data = c_uint64()
        call("cuMemAlloc_v2", byref(self.data), c_size_t(256))
        self.functions = {name: c_void_p() for name in KERNELS}
        for name, function in self.functions.items():
            module = c_void_p()
            call("cuModuleLoadDataEx", byref(module), ptx(name).encode(), 0, None, None)
            call("cuModuleGetFunction", byref(function), module, name.encode())
        self.traced = None

    def mark(self):
        event = c_void_p()
        call("cuCtxSetCurrent", self.handle)
        call("cuEventCreate", byref(event), 0)
        call("cuEventRecord", event, None)
        return event

    def launch(self, name):
        call("cuCtxSetCurrent", self.handle)
        before = self.mark() if self.traced is not None else None
        arguments = (c_void_p * 1)(ctypes.addressof(self.data))
        call("cuLaunchKernel", self.functions[name], BLOCKS, 1, 1, THREADS, 1, 1, 0, None, arguments, None)
        if before:
            self.traced.append((name, before, self.mark()))

    def start_tracing(self):
        self.traced = []
        self.zero = self.mark()
        self.zero_us = time.time() * 1e6

    def time_us(self, event):
        milliseconds = c_float()
        call("cuEventElapsedTime", byref(milliseconds), self.zero, event)
        return self.zero_us + 1000 * milliseconds.value


def context(index):
    if index not in contexts:
        device_count()
        contexts[index] = Context(index)
    return contexts[index]


def device_count():
    count = c_int()
    call("cuInit", 0)
    call("cuDeviceGetCount", byref(count))
    return count.value


def current_device():
    return 0


def get_device_properties(index):
    raw = ctypes.create_string_buffer(16)
    call("cuDeviceGetUuid", raw, index)
    return types.SimpleNamespace(uuid=uuid.UUID(bytes=raw.raw))


def is_available():
    return device_count() > 0


def is_initialized():
    return bool(contexts)


def synchronize(index=0):
    call("cuEventSynchronize", context(index).mark())
