"""All that the runtime asks of PyTorch's CUDA back end and of the driver."""

import ctypes
import functools

import torch


class SceGpu:
    """The attributes are PyTorch's own entry points, since a wrapper would cost a microsecond."""

    current_device = staticmethod(vars(torch._C).get("_cuda_getDevice"))
    current_stream = staticmethod(vars(torch._C).get("_cuda_getCurrentRawStream"))
    is_capturing = staticmethod(vars(torch._C).get("_cuda_isCurrentStreamCapturing"))
    empty_strided = staticmethod(torch._C._dynamo.guards._empty_strided_cuda)

    def synchronize(self) -> None:
        torch.cuda.current_stream().synchronize()

    def architecture(self, device: torch.device) -> int:
        """Such as 90; zero for what is no GPU."""
        if device.type != "cuda":
            return 0
        card = torch.cuda.get_device_properties(device)
        return card.major * 10 + card.minor

    def resolve(self, name: bytes) -> int | None:
        function = getattr(self._driver, name.decode(), None)
        return function and ctypes.cast(function, ctypes.c_void_p).value

    def load(self, cubin: bytes) -> int | None:
        """Gives a module on the current device. Raises OSError."""
        context, module = ctypes.c_void_p(), ctypes.c_void_p()
        ordinal = torch.cuda.current_device()
        self.check(self._driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal))
        self.check(self._driver.cuCtxSetCurrent(context))
        self.check(self._driver.cuModuleLoadData(ctypes.byref(module), cubin))
        return module.value

    def function(self, module: int | None, entry: str) -> int | None:
        function, handle = ctypes.c_void_p(), ctypes.c_void_p(module)
        self.check(self._driver.cuModuleGetFunction(ctypes.byref(function), handle, entry.encode()))
        return function.value

    def check(self, status: int) -> None:
        if status != 0:
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(status, ctypes.byref(name))
            raise OSError(f"the driver reports {(name.value or b'an error').decode()}")

    @functools.cached_property
    def _driver(self) -> ctypes.CDLL:
        return ctypes.CDLL("libcuda.so.1")
