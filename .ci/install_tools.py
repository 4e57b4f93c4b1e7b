"""Installs the programs that some tests drive, from conda-forge, into the folder given."""

import sys
from pathlib import Path

from mdpserve_server.embedded.redis_binary import install_from_conda_forge

install_from_conda_forge(["grpcurl", "docker-compose"], Path(sys.argv[1]).resolve())
