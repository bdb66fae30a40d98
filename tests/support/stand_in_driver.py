"""The CUDA driver's functions that the launcher calls, on host memory. Work is done at once."""

import collections
import ctypes
import math
from ctypes import POINTER, c_int, c_size_t, c_uint, c_uint64, c_void_p

import torch

MAX_DYNAMIC_SHARED_BYTES = 8
UNKNOWN_ERROR = 999
_ARGUMENTS = POINTER(POINTER(c_uint64))


class LaunchConfig(ctypes.Structure):
    _fields_ = [
        ("shape", c_uint * 7),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    ]


class KernelNode(ctypes.Structure):
    _fields_ = [("function", c_void_p), ("shape", c_uint * 7), ("arguments", _ARGUMENTS)]


class StandInDriver:
    """Has the interface of SceGpu. A subclass gives `parameter_count` and `execute`."""

    def __init__(self):
        self.calls = []  # The names of those that queue work or change a graph.
        self.stream, self.callers_capture, self.resident_blocks = 0, False, 1
        self._graphs, self._capture, self._last_node = [], None, c_void_p()
        self._callbacks, self._failure = [], None
        self._most_shared_bytes = collections.defaultdict(lambda: 48 << 10)  # By function.

    def current_device(self):
        return -1

    def current_stream(self, device):
        return self.stream

    def is_capturing(self):
        return self.callers_capture

    def synchronize(self):
        self.calls.append("synchronize")

    def empty_strided(self, shape, strides, dtype):
        """Aligned as on a GPU, and full of NaN."""
        memory = bytearray(b"\xff" * (math.prod(shape) * dtype.itemsize + 256 + dtype.itemsize))
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        flat = torch.frombuffer(
            memory, dtype=dtype, offset=-address % 256, count=math.prod(shape) or 1
        )
        return flat.as_strided(shape, strides)

    def load(self, cubin):
        return 1

    def check(self, status):
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
        if status:
            raise OSError(f"the driver reports {status}")

    def resolve(self, name):
        types, function = self._functions().get(name.decode(), ([], lambda: None))

        def guarded(*arguments):
            try:
                function(*arguments)
            except Exception as error:
                self._failure = error
                return UNKNOWN_ERROR
            return 0

        self._callbacks.append(ctypes.CFUNCTYPE(c_int, *types)(guarded))
        return ctypes.cast(self._callbacks[-1], c_void_p).value

    def _functions(self):
        handle, out, number = c_void_p, POINTER(c_void_p), POINTER(c_int)

        def resident(count):
            count[0] = self.resident_blocks

        def get_attribute(value, attribute, function):
            assert attribute == MAX_DYNAMIC_SHARED_BYTES
            value[0] = self._most_shared_bytes[function]

        def set_attribute(function, attribute, value):
            if attribute == MAX_DYNAMIC_SHARED_BYTES:
                self._most_shared_bytes[function] = value

        return {
            "cuFuncGetAttribute": ([number, c_int, handle], get_attribute),
            "cuFuncSetAttribute": ([handle, c_int, c_int], set_attribute),
            "cuOccupancyMaxActiveBlocksPerMultiprocessor": ([number], resident),
            "cuOccupancyMaxActiveClusters": ([number], resident),
            "cuLaunchKernelEx": ([POINTER(LaunchConfig), handle, _ARGUMENTS], self._launch),
            "cuMemsetD8Async": ([c_uint64, ctypes.c_ubyte, c_size_t], ctypes.memset),
            "cuMemcpyDtoDAsync_v2": ([c_uint64, c_uint64, c_size_t], self._copy),
            "cuStreamIsCapturing": ([handle, number], self._say_if_capturing),
            "cuStreamBeginCapture_v2": ([], lambda: setattr(self, "_capture", [])),
            "cuStreamGetCaptureInfo_v2": ([*[handle] * 4, out, POINTER(c_size_t)], self._describe),
            "cuStreamEndCapture": ([handle, out], self._end_capture),
            "cuGraphInstantiateWithFlags": (
                [out, handle],
                lambda to, graph: to.__setitem__(0, graph),
            ),
            "cuGraphExecKernelNodeSetParams_v2": ([handle, handle, POINTER(KernelNode)], self._set),
            "cuGraphLaunch": ([handle], self._replay),
        }

    def _kernel(self, function, arguments, shape):
        return function, [arguments[i][0] for i in range(self.parameter_count(function))], shape[0]

    def _launch(self, config, function, arguments):
        assert config[0].shape[6] <= self._most_shared_bytes[function]
        if self._capture is not None:
            self._capture.append(self._kernel(function, arguments, config[0].shape))
            return
        self.calls.append("launch")
        self.execute(*self._kernel(function, arguments, config[0].shape))

    def _copy(self, target, source, size):
        self.calls.append("copy")
        ctypes.memmove(target, source, size)

    def _say_if_capturing(self, stream, status):
        status[0] = self.callers_capture

    def _describe(self, stream, status, number, graph, last_nodes, count):
        self._last_node.value = len(self._capture)
        last_nodes[0], count[0] = ctypes.addressof(self._last_node), 1

    def _end_capture(self, stream, graph):
        self._graphs.append(self._capture)
        graph[0], self._capture = len(self._graphs), None

    def _set(self, graph, node, kernel):
        self.calls.append("update")
        new = kernel[0]
        self._graphs[graph - 1][node - 1] = self._kernel(new.function, new.arguments, new.shape)

    def _replay(self, graph):
        self.calls.append("replay")
        for kernel in self._graphs[graph - 1]:
            self.execute(*kernel)
