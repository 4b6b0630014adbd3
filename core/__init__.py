"""The forecasting engine. It does not depend on Qt."""

import os

# By default, the OpenMP threads of the gradient boosting libraries spin-wait for each other, which makes a fit
# tens of times slower on a busy machine. With no spinning at all, an idle one is twice as slow.
# OpenMP reads these variables when it loads.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
os.environ.setdefault("KMP_BLOCKTIME", "1")

# ONNX Runtime otherwise stores a device id and uploads events when it loads, before its API can disable that.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
