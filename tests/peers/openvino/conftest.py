import openvino_runtime  # noqa: F401  It must come before any other import of OpenVINO, to turn off its reporting.
