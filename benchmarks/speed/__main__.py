"""Times every interface beside its peers: python benchmarks/speed [SECTION...]"""

import os
import sys
from importlib import import_module

os.environ["OMP_NUM_THREADS"] = "1"

SECTIONS = {
    "scalars": "schedules",
    "curves": "schedules",
    "large": "schedules",
    "schedulers": "adapters",
    "traced": "adapters",
    "imports": "commands",
    "commands": "commands",
}

for section in sys.argv[1:] or SECTIONS:
    getattr(import_module(SECTIONS[section]), section)()
