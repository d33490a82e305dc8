"""python -m sre_flows is the `sre` command."""

from sre_flows.cli import main

main()
