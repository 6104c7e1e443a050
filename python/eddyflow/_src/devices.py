"""The devices that programs ask about. There is one, the CPU."""

import sys
from typing import NamedTuple

_logs_placement = False


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: object = None) -> bool:
    return bool(list_physical_devices("GPU"))


def log_placement() -> None:
    print("Device mapping: every op runs on /job:localhost/replica:0/task:0/device:CPU:0", file=sys.stderr)


def get_log_device_placement() -> bool:
    return _logs_placement


def set_log_device_placement(enabled: bool) -> None:
    global _logs_placement
    _logs_placement = bool(enabled)
    if enabled:
        log_placement()
