"""Loads a peer of ../peers, for its side of the protocol."""

import runpy
import sys
from pathlib import Path

PEERS = Path(__file__).parent.parent / "peers"
sys.path.append(str(PEERS))


def peer(name):
    return runpy.run_path(str(PEERS / f"peer_{name}.py"))
