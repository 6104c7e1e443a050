"""The devices that programs ask about. There is one, the CPU."""

from typing import NamedTuple


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: object = None) -> bool:
    return bool(list_physical_devices("GPU"))
