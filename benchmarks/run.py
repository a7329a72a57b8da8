"""Runs the benchmarks. Nothing else should be running."""

import argparse
import importlib
import warnings

PARTS = "accuracy", "speed", "command", "synthesis", "services", "flow", "shadows"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part named {', '.join(sorted(unknown))}")
    warnings.filterwarnings("ignore", module="openpiv|pystencils|numpy|scipy")
    for part in arguments.parts or PARTS:
        module = importlib.import_module(part)
        print(f"\n{module.__doc__}\n")
        module.run(arguments.seed)
