"""`python -m mdpserve_worker`."""

from mdpserve_worker.main import main

main()
