import sys

# OpenVINO's model converter reports its use over the network when it is imported. The runtime works without it.
sys.modules["openvino.tools.ovc"] = None
sys.modules["openvino_telemetry"] = None
