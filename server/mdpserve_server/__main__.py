"""`python -m mdpserve_server`."""

from mdpserve_server.main import main

main()
